-- A shortcut for the commonest step: a plain take from a token bucket that nothing else in the call
-- touches. It does what `apply_to_counter` would, in half the time, and returns false without doing
-- anything to a bucket that is leased from, ahead of the clock or too large for one multiplication.
local function take_directly(op, key, value)
  local limit, window, cost = op.limit, op.window, op.units
  local used, rest = 0, 0
  if value then
    local at, held
    at, used, rest, held = decode_counter(value)
    local gained = (now - at) * limit + rest
    if held or at > now or rest >= window or gained >= MAX_WAIT or used * window >= MAX_WAIT then
      return false
    end
    rest = gained % window
    used = used - (gained - rest) / window
    if used <= 0 then
      used, rest = 0, 0
    end
  end
  if used + cost <= op.size then
    used = used + cost
  end
  local owed = used * window - rest + limit - 1
  write_counter(key, now, used, rest, nil, now + (owed - owed % limit) / limit)
  return true
end

