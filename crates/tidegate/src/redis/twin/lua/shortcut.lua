-- A shortcut for the commonest step: a plain take from a token bucket that nothing else in the call
-- touches. It does what `apply_to_counter` would, in half the time. A bucket that is leased from,
-- ahead of the clock or too large for one multiplication is left over.

local left_over = {}
for _ = 1, run_count do
  local op_index, first, last, limit, window, size, cost
  op_index, first, last, limit, window, size, cost, position = unpack_at('<I4I4I4dddd', plan, position)
  for index = first, last do
    local at, used, rest, held = decode_counter(values[index])
    local gained = used > 0 and (now - at) * limit + rest or 0
    if held or at > now or rest >= window or gained >= MAX_WAIT or used * window >= MAX_WAIT then
      left_over[index] = op_index
    else
      rest = gained % window
      used = used - (gained - rest) / window
      if used <= 0 then
        used, rest = 0, 0
      end
      if used + cost <= size then
        used = used + cost
      end
      local owed = used * window - rest + limit - 1
      write_counter(keys[index], now, used, rest, nil, now + (owed - owed % limit) / limit)
    end
  end
end

if step_count == 0 and not next(left_over) then
  return { now, values, '' }
end

