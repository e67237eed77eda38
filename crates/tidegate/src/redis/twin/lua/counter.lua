-- A counter is one string, in the shortest of four forms. value.rs describes them.

local function load_counter(value)
  local used, rest, at, held = 0, 0, 0, nil
  local length = value and #value
  if length == 12 then
    at, used, rest = unpack_at('<I7I1I4', value)
  elseif length == 19 then
    at, used = tonumber(value:sub(1, 16)) or 0, tonumber(value:sub(17)) or 0
  elseif length == 21 or length == 42 then
    at, used, rest = unpack_at('<I7I7I7', value)
    held = length == 42 and leases(unpack_at('<I7I7I7', value, 22)) or nil
  end
  local tally = { used = used, rest = rest, at = at, expires = 0 }
  if held then
    tally.held = held
  end
  return tally
end

local last_at, last_used, last_digits
local function save_counter(key, tally, existed)
  if tally.expires <= now then
    return existed and call('DEL', key)
  end
  local used, rest, at, held = tally.used, tally.rest, tally.at, tally.held
  local value
  if held then
    value = pack('<I7I7I7I7I7I7', at, used, rest, held[1], held[2], held[3])
  elseif rest == 0 and used < 1000 then
    if at ~= last_at or used ~= last_used then
      last_at, last_used, last_digits = at, used, format('%016d%03d', at, used)
    end
    value = last_digits
  elseif used < 2 ^ 8 and rest < 2 ^ 32 then
    value = pack('<I7I1I4', at, used, rest)
  else
    value = pack('<I7I7I7', at, used, rest)
  end
  call('SET', key, value, 'PX', ttl(tally.expires))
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

