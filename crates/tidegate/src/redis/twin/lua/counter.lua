-- What the meters whose state is a counter share.

local function load_counter(value)
  local at, used, rest, held = decode_counter(value)
  local tally = { used = used, rest = rest, at = at, expires = 0 }
  if held then
    tally.held = held
  end
  return tally
end

local function save_counter(key, tally, existed)
  if tally.expires > now then
    write_counter(key, tally.at, tally.used, tally.rest, tally.held, tally.expires)
  elseif existed then
    call('DEL', key)
  end
end

local function clear_counter(tally)
  tally.used, tally.rest, tally.at, tally.expires, tally.held = 0, 0, 0, 0, nil
end

local function apply_to_counter(op, tally, admitted, forced, times)
  if admitted and op.action == RESET then
    clear_counter(tally)
  end
  local fits = count(op, tally, admitted, forced, times)
  local recovery = op.gauge.recovery(op, tally)
  local expires = recovery > 0 and tally.at + recovery or 0
  if tally.held then
    expires = math.max(expires, (second_of(tally.at) + 3) * SECOND)
  end
  if expires > now then
    tally.expires = expires
  else
    clear_counter(tally)
  end
  return fits
end

local function rewind_counter(tally, to)
  tally.at = to
end

