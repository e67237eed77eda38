-- The twin of tidegate_core::op::execute. The files of this folder are joined into one script.
--
-- Every number is an integer below 2^53, which a Lua number holds exactly. Times are microseconds.
-- Defining a function takes time on every call, so each part comes no earlier than it is needed.

local call, pack, unpack_at = redis.call, struct.pack, struct.unpack
local format, sub, tonumber = string.format, string.sub, tonumber

local SECOND = 1000000
local MAX_WAIT = 50 * 365 * 86400 * SECOND

local time = call('TIME')
local now = time[1] * SECOND + time[2]

-- The seconds from now until `expires`, rounded up. Formatting is slow and keys often agree.
local ttls = {}
local function ttl(expires)
  local micros = expires - now + SECOND - 1
  local seconds = (micros - micros % SECOND) / SECOND
  local text = ttls[seconds]
  if not text then
    text = format('%d', seconds)
    ttls[seconds] = text
  end
  return text
end

