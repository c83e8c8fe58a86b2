-- ARGV: a cursor. Returns {the next cursor, some fields of STATES without their values}.
local page, fields = redis.call('HSCAN', STATES, ARGV[1], 'COUNT', 500), {}
for n = 1, #page[2], 2 do table.insert(fields, page[2][n]) end
return { page[1], fields }
