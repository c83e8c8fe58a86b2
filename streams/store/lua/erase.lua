-- ARGV: 'erase' or 'withhold', a learner, the hash of that id, the prefix of the learner's members
-- of CLASSES, then the learner's state fields.
-- Deletes the learner from one key space. A replay that has yet to meet the erasure in the log
-- withholds the learner: it keeps what tells their events apart, to count duplicates as live did.
local how, learner, hash = ARGV[1], ARGV[2], ARGV[3]
if how == 'withhold' and redis.call('SISMEMBER', ERASED, hash) == 1 then return end

local entries, page_fields, detail_fields = ledger_of(learner)
for _, fields in ipairs({ page_fields, detail_fields, { 'pages:' .. learner } }) do
  for _, field in ipairs(fields) do redis.call('HDEL', LEDGERS, field) end
end
leave_classes(ARGV[4])
for n = 5, #ARGV do redis.call('HDEL', STATES, ARGV[n]) end

if how == 'erase' then
  redis.call('SADD', ERASED, hash)
  redis.call('HDEL', WITHHELD, hash)
else
  local identities = { redis.call('HGET', WITHHELD, hash) or '' }
  for at = 1, #entries, ENTRY_BYTES do
    table.insert(identities, string.sub(entries, at, at + IDENTITY_BYTES - 1))
  end
  redis.call('HSET', WITHHELD, hash, table.concat(identities))
end
