-- The nodes' statuses: a hash of node -> `DEADLINE STATUS`.
--
-- Given a node and a status it shows that status, given a node alone it takes that node's down,
-- and given nothing it returns those on show.
local nodes, node, status = KEYS[1], ARGV[1], ARGV[2]
-- Three of a node's announcements.
local LIFETIME_SECONDS = 6
local now = tonumber(redis.call('TIME')[1])

if status then
  redis.call('HSET', nodes, node, string.format('%d %s', now + LIFETIME_SECONDS, status))
  return redis.call('EXPIRE', nodes, LIFETIME_SECONDS)
elseif node then
  return redis.call('HDEL', nodes, node)
end

local all, shown = redis.call('HGETALL', nodes), {}
for index = 1, #all, 2 do
  local deadline, text = string.match(all[index + 1], '^(%d+) (.*)$')
  if deadline and tonumber(deadline) >= now then
    shown[#shown + 1] = text
  else
    redis.call('HDEL', nodes, all[index])
  end
end
return shown
