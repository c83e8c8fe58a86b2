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

-- Delete a learner from one key space, and return the history entries that went.
local function forget(state_key, history_key, erasure)
  local learner, gone = erasure[1], {}
  for page = 0, page_count(redis.call('HGET', history_key, 'n:' .. learner) or 0) - 1 do
    gone[page + 1] = redis.call('HGET', history_key, page_field(page, learner)) or ''
    redis.call('HDEL', history_key, page_field(page, learner))
  end
  redis.call('HDEL', history_key, 'n:' .. learner)
  for n = 2, #erasure do redis.call('HDEL', state_key, erasure[n]) end
  return table.concat(gone)
end

-- An erasure reaches replays at once. Until one meets it in the log, it keeps only the
-- fingerprints of the learner's events, so that it still counts duplicates as live did.
local function withhold(space, hash, erasure)
  if redis.call('SISMEMBER', space .. ':erased', hash) == 1 then return end
  local gone = forget(space .. ':states', space .. ':history', erasure)
  local fingerprints = { redis.call('HGET', space .. ':withheld', hash) or '' }
  for at = 1, #gone, ENTRY_BYTES do table.insert(fingerprints, string.sub(gone, at, at + 7)) end
  redis.call('HSET', space .. ':withheld', hash, table.concat(fingerprints))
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
  local hash = redis.sha1hex(erasure[1])
  forget(STATES, HISTORY, erasure)
  redis.call('SADD', ERASED, hash)
  if MARK == TAG .. 'live:mark' then
    for _, space in ipairs(redis.call('HKEYS', TAG .. 'spaces')) do
      withhold(TAG .. space, hash, erasure)
    end
  end
end
redis.call('SET', MARK, ARGV[2])
return 1
