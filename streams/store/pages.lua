-- Shared by read.lua and commit.lua.
--
-- A learner's answer history is a linear hash table inside the partition's history hash: the
-- field "n:<learner>" counts the entries, and "<page>:<learner>" holds those whose fingerprint
-- falls on that page. Looking one up or adding one touches a single page, however long the history.
local MARK, STATES, HISTORY, ERASED = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local TAG = string.match(MARK, '^.*}:') -- what the keys of all the partition's key spaces begin with
local ENTRY_BYTES, ENTRIES_PER_PAGE = 20, 48

local function page_count(entries)
  return 1 + math.floor(entries / ENTRIES_PER_PAGE)
end

local function page_of(entry, pages)
  local span = 1
  while span < pages do span = span * 2 end
  local page = struct.unpack('<I4', entry) % span
  return page < pages and page or page - span / 2
end

local function page_field(page, learner)
  return string.format('%d:', page) .. learner
end

