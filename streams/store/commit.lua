-- ARGV: the mark that was read, the new mark, and MessagePack of {state fields, their states,
-- the learner of each new history entry, the entries, {erased learner, their state fields...}...}.
-- Returns 0, having written nothing, if the mark has moved: that fences stale workers and retries.
if (redis.call('GET', MARK) or '') ~= ARGV[1] then return 0 end
local fields, states, learners, entries, erasures = unpack(cmsgpack.unpack(ARGV[3]))

-- The table has grown to `pages`: the new last page takes its share of the page it splits from.
local function split(learner, pages)
  local source = page_field(page_of(struct.pack('<I4', pages - 1), pages - 1), learner)
  local page, kept, moved = redis.call('HGET', HISTORY, source) or '', {}, {}
  for at = 1, #page, ENTRY_BYTES do
    local entry = string.sub(page, at, at + ENTRY_BYTES - 1)
    table.insert(page_of(entry, pages) == pages - 1 and moved or kept, entry)
  end
  local target = page_field(pages - 1, learner)
  redis.call('HSET', HISTORY, source, table.concat(kept), target, table.concat(moved))
end

for n, field in ipairs(fields) do
  redis.call('HSET', STATES, field, states[n])
end
for n, learner in ipairs(learners) do
  local count = redis.call('HINCRBY', HISTORY, 'n:' .. learner, '1')
  if count % ENTRIES_PER_PAGE == 0 then split(learner, page_count(count)) end
  local field = page_field(page_of(entries[n], page_count(count)), learner)
  redis.call('HSET', HISTORY, field, (redis.call('HGET', HISTORY, field) or '') .. entries[n])
end
for _, erasure in ipairs(erasures) do
  local learner = erasure[1]
  for page = 0, page_count(redis.call('HGET', HISTORY, 'n:' .. learner) or 0) - 1 do
    redis.call('HDEL', HISTORY, page_field(page, learner))
  end
  redis.call('HDEL', HISTORY, 'n:' .. learner)
  for n = 2, #erasure do redis.call('HDEL', STATES, erasure[n]) end
  redis.call('SADD', ERASED, redis.sha1hex(learner))
end
redis.call('SET', MARK, ARGV[2])
return 1
