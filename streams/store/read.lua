-- ARGV[1]: MessagePack of {state fields, the learner of each event, its fingerprint}.
-- Returns {mark, states, the events already applied, the events of erased learners}.
local fields, learners, fingerprints = unpack(cmsgpack.unpack(ARGV[1]))
local states, seen, erased = {}, {}, {}
for n, field in ipairs(fields) do
  states[n] = redis.call('HGET', STATES, field)
end
for n, learner in ipairs(learners) do
  local entries = redis.call('HGET', HISTORY, 'n:' .. learner)
  if entries then
    local field = page_field(page_of(fingerprints[n], page_count(entries)), learner)
    local page = redis.call('HGET', HISTORY, field)
    if page and string.find(page, fingerprints[n], 1, true) then seen[#seen + 1] = n - 1 end
  elseif redis.call('SISMEMBER', ERASED, redis.sha1hex(learner)) == 1 then
    erased[#erased + 1] = n - 1
  end
end
return {redis.call('GET', MARK), states, seen, erased}
