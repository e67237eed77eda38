-- A counter is one string, in the shortest of four forms. value.rs describes them.

-- Leases, newest first, or nil if none is out.
local function leases(newest, middle, oldest)
  local total = newest + middle + oldest
  return total > 0 and { newest, middle, oldest, total = total } or nil
end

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

