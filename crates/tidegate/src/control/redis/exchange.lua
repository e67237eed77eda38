-- Reads a page of the control log, then merges in the caller's entries.
--
-- entries  a hash: key -> `STAMP CHECKSUM KEPT_UNTIL ...`
-- order    the keys, by the position of their last write
-- expiry   the keys that need not be kept for good, by when they can go
-- marks    `POSITION COUNT TIME` after each recent change, by number
local entries, order, expiry, marks = unpack(KEYS)
local channel, known_mark, position, page, unless_after = unpack(ARGV, 1, 5)
local FIRST_WRITE = 6
-- A node that misses more changes than this reads the log again from its start.
local MARKS_KEPT = 10000

local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]

local function whole(number)
  return string.format('%d', number)
end

local function rank(entry)
  local stamp, checksum = string.match(entry or '', '^(%d+) (%d+) ')
  return tonumber(stamp) or -1, tonumber(checksum) or -1
end

-- Calls a command with a list for its last arguments, unless the list is empty.
local function call_with(command, key, list)
  return #list > 0 and redis.call(command, key, unpack(list)) or {}
end

local head = redis.call('ZREVRANGE', marks, 0, 0, 'WITHSCORES')
local mark, changes = head[1] or '', tonumber(head[2]) or 0
local last, count = string.match(mark, '^(%d+) (%d+) ')
last, count = tonumber(last) or 0, tonumber(count) or 0

-- A server that evicts may drop one key of the four. The nodes refill a log that is empty.
if redis.call('HLEN', entries) ~= count or redis.call('ZCARD', order) ~= count then
  redis.call('UNLINK', entries, order, expiry, marks)
  return false
end
if known_mark ~= '' and not redis.call('ZSCORE', marks, known_mark) then
  return false
end

local news = redis.call('ZRANGEBYSCORE', order, '(' .. position, '+inf', 'LIMIT', 0, page)
local read = {}
for index, entry in ipairs(call_with('HMGET', entries, news)) do
  read[2 * index - 1], read[2 * index] = news[index], entry
end
local stopped_at = #news == tonumber(page) and redis.call('ZSCORE', order, news[#news])

local offered = {}
for index = FIRST_WRITE, #ARGV, 2 do
  offered[#offered + 1] = ARGV[index]
end
local held = call_with('HMGET', entries, offered)
local refused = unless_after ~= '' and rank(held[1]) > tonumber(unless_after)

local written, places, ends = {}, {}, {}
for index, key in ipairs(refused and {} or offered) do
  local entry = ARGV[FIRST_WRITE + 2 * index - 1]
  local stamp, checksum = rank(entry)
  local held_stamp, held_checksum = rank(held[index])
  if stamp > held_stamp or (stamp == held_stamp and checksum > held_checksum) then
    last = last + 1
    written[#written + 1], written[#written + 2] = key, entry
    places[#places + 1], places[#places + 2] = whole(last), key
    local kept_until = string.match(entry, '^%d+ %d+ (%d+) ')
    if kept_until ~= '0' then
      ends[#ends + 1], ends[#ends + 2] = kept_until, key
    end
  end
end
-- First, so that a server which is out of memory refuses before anything has changed.
call_with('HSET', entries, written)
call_with('ZADD', order, places)
call_with('ZADD', expiry, ends)

local ended = redis.call('ZRANGEBYSCORE', expiry, '-inf', whole(now), 'LIMIT', 0, page)
call_with('HDEL', entries, ended)
call_with('ZREM', order, ended)
call_with('ZREM', expiry, ended)

if #written + #ended > 0 then
  mark = string.format('%d %d %d', last, redis.call('HLEN', entries), now)
  redis.call('ZADD', marks, whole(changes + 1), mark)
  redis.call('ZREMRANGEBYRANK', marks, 0, -MARKS_KEPT - 1)
end
if #written > 0 then
  -- A user who may not publish loses only speed: the log is polled as well.
  redis.pcall('PUBLISH', channel, '')
end

return { now, mark, tonumber(stopped_at) or last, refused and 1 or 0, read }
