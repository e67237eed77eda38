-- The twin of tidegate_core::op::execute. The files of this folder are joined into one script.
--
-- Every number is an integer below 2^53, which a Lua number holds exactly. Times are microseconds.
-- The whole script runs for every call, so parts that most calls do not need are built on first use.

local call, pack, unpack_at = redis.call, struct.pack, struct.unpack
local format, sub, tonumber = string.format, string.sub, tonumber

local SECOND = 1000000
local MAX_UNITS = 2 ^ 47
local MAX_WAIT = 50 * 365 * 86400 * SECOND
local TAKE, ADJUST, RETURN, RENEW, RELEASE, RESET = 1, 2, 3, 4, 5, 6

local time = call('TIME')
local now = time[1] * SECOND + time[2]

-- The quotient and remainder of (a * b + plus) / divisor. `b` and `divisor` are at most 2^47.
-- A quotient above 2^53 is approximate, which is harmless: every caller caps it far lower.
local function mul_div(a, b, plus, divisor)
  local dividend, carried = a * b + plus, 0
  if dividend >= 2 ^ 52 then
    -- Long multiplication, one octal digit of `a` at a time.
    local digit = a % 8
    local quotient, remainder = mul_div((a - digit) / 8, b, 0, divisor)
    dividend, carried = remainder * 8 + digit * b + plus, quotient * 8
  end
  local remainder = dividend % divisor
  return carried + (dividend - remainder) / divisor, remainder
end

local function add_units(used, units)
  local sum = used + units
  return sum < 0 and 0 or sum > MAX_UNITS and MAX_UNITS or sum
end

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

-- Rust replays what happened to counters. Logs and semaphores are too large to send back, so each
-- operation on one reports its reply.
local reports = {}
local function report(vetoed, fits, wait, soonest, leased, remaining, reset_at, used, at)
  reports[#reports + 1] = pack(
    '<BBddddddd', vetoed and 1 or 0, fits and 1 or 0, wait, soonest, leased, remaining, reset_at, used, at)
end

