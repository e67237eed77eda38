-- Put before the script, this gives it the time that the test has stored, and notes each expiry in
-- a hash instead of letting the server's own clock act on it.
local server = redis
local clock = tonumber(server.call('GET', 'clock'))

local function expire(key, seconds)
  assert(tonumber(seconds) > 0 and not tostring(seconds):find('[.e]'), 'not a TTL')
  server.call('HSET', 'expiries', key, string.format('%d', clock + seconds * 1000000))
end

local redis = { pcall = server.pcall, error_reply = server.error_reply }

function redis.call(command, key, ...)
  if command == 'TIME' then
    local micros = clock % 1000000
    return { string.format('%d', (clock - micros) / 1000000), string.format('%d', micros) }
  elseif command == 'PTTL' then
    local expiry = server.call('HGET', 'expiries', key)
    return expiry and math.floor((expiry - clock) / 1000) or -1
  elseif command == 'EXPIRE' then
    return expire(key, ...)
  elseif command == 'SETEX' then
    local seconds, value = ...
    expire(key, seconds)
    return server.call('SET', key, value)
  end
  local reply = server.call(command, key, ...)
  if server.call('EXISTS', key) == 0 then
    server.call('HDEL', 'expiries', key)
  end
  return reply
end

