-- ARGV[1]: a learner. Returns the pages of the learner's history, joined.
local pages = {}
for page = 0, page_count(redis.call('HGET', HISTORY, 'n:' .. ARGV[1]) or 0) - 1 do
  pages[page + 1] = redis.call('HGET', HISTORY, page_field(page, ARGV[1])) or ''
end
return table.concat(pages)
