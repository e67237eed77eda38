-- A counter is one string, in the shortest of four forms. value.rs describes them.

local function decode_counter(value)
  local length = value and #value
  if length == 12 then
    local at, used, rest = unpack_at('<I7I1I4', value)
    return at, used, rest
  elseif length == 19 then
    return tonumber(sub(value, 1, 16)) or 0, tonumber(sub(value, 17)) or 0, 0
  elseif length == 21 or length == 42 then
    local at, used, rest = unpack_at('<I7I7I7', value)
    return at, used, rest, length == 42 and leases(unpack_at('<I7I7I7', value, 22)) or nil
  end
  return 0, 0, 0
end

-- Formatting is slow, and new keys have the same value.
local last_at, last_used, last_digits
local function write_counter(key, at, used, rest, held, expires)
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
  call('SETEX', key, ttl(expires), value)
end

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

