-- What every algorithm shares: the twin of op/counting.rs and op/held.rs.
--
-- A tally is { used, rest, at, expires }, with `held` while units are leased out. An operation
-- carries its meter's numbers, and its `gauge` has the functions of the Gauge trait.

local MAX_UNITS = 2 ^ 47
local TAKE, ADJUST, RETURN, RENEW, RELEASE, RESET = 1, 2, 3, 4, 5, 6
local MAX_SKEW = 5 * SECOND
local STEP_CREDIT = SECOND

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

-- Rust replays what happened to counters. Logs and semaphores are too large to send back, so each
-- operation on one reports its reply.
local reports = {}
local function report(vetoed, fits, wait, soonest, leased, remaining, reset_at, used, at)
  reports[#reports + 1] = pack(
    '<BBddddddd', vetoed and 1 or 0, fits and 1 or 0, wait, soonest, leased, remaining, reset_at, used, at)
end

local function second_of(at)
  return (at - at % SECOND) / SECOND
end

local function advance(op, tally, from, to)
  op.gauge.advance(op, tally, to)
  local held = tally.held
  if held then
    local age = second_of(to) - second_of(from)
    tally.held = age >= 0 and leases(held[1 - age] or 0, held[2 - age] or 0, held[3 - age] or 0) or nil
  end
end

local function grant_lease(op, tally, balance)
  local held = tally.held or { 0, 0, 0, total = 0 }
  local budget = math.min(math.max(math.floor(balance / 2), op.floor), op.ceiling)
  local granted = math.min(math.ceil(math.max(budget - held.total, 0) / 2), op.want)
  tally.held = leases(held[1] + granted, held[2], held[3])
  return granted
end

local function close_lease(op, tally)
  local held, index = tally.held, second_of(tally.at) - second_of(op.charged_at) + 1
  if not (held and held[index]) then
    return 0
  end
  local closed = math.min(op.granted, held[index])
  held[index] = held[index] - closed
  tally.held = leases(held[1], held[2], held[3])
  return closed
end

-- Returns whether it fits, its wait (nil: never) and what was leased. Rust merges `times` takes
-- into one only where each lowers the balance by its cost, and none can be delayed.
local function take(op, tally, admitted, forced, times)
  local gauge, cost, at = op.gauge, op.units, tally.at
  local fits, wait, shortfall, balance = false, nil, 0, 0
  local held = tally.held and tally.held.total or 0
  if cost <= op.size then
    balance = gauge.balance(op, tally)
    if balance < cost - held then
      shortfall = gauge.wait(op, tally, cost - held - balance)
    end
    local ahead = at - now
    wait = (gauge.lends or ahead > op.patience) and shortfall or ahead + shortfall
    fits = wait <= op.patience
    if not fits then
      wait = ahead + shortfall - op.patience
    end
  end

  local leased = 0
  if fits and admitted and (cost > 0 or op.leases) then
    if shortfall > 0 and not gauge.lends then
      advance(op, tally, at, at + shortfall)
    end
    if op.leases then
      leased = grant_lease(op, tally, gauge.balance(op, tally) - cost)
    end
    if times > 1 and not forced then
      times = math.min(times, math.floor((balance + held) / cost))
    end
    gauge.adjust(op, tally, cost * times + leased, tally.at)
  elseif forced then
    gauge.adjust(op, tally, cost * times, at)
  end
  return fits, wait, leased
end

local function count(op, tally, admitted, forced, times)
  local gauge, from, to = op.gauge, tally.at, now
  if from > now + op.patience + MAX_SKEW then
    gauge.rewind(tally, now - STEP_CREDIT)
  elseif from > now then
    to = from
  end
  advance(op, tally, from, to)

  local action = op.action
  if action == TAKE then
    return take(op, tally, admitted, forced, times)
  elseif admitted and action == ADJUST then
    gauge.adjust(op, tally, op.units, op.charged_at)
  elseif admitted and action == RETURN then
    gauge.adjust(op, tally, -math.min(op.units, close_lease(op, tally)), op.charged_at)
  end
  return true, 0, 0
end

