-- Reads every counter, before any is written. plan.rs describes the arguments.

-- How many keys one MGET is given, well within what `unpack` can spread.
local KEYS_PER_READ = 4000

local plan = ARGV[#ARGV]
local keys = #ARGV > 1 and ARGV or KEYS
local counter_count, run_count, op_count, step_count, position = unpack_at('<I4I4I4I4', plan)

-- Nothing has been written when a read fails, and this error says so.
local function unread(failure)
  return redis.error_reply('UNREAD ' .. tostring(failure.err))
end

local values = {}
if keys == ARGV then
  -- Keys of several cluster slots, which no one command may span.
  local try = redis.pcall
  for index = 1, counter_count do
    local value = try('GET', keys[index])
    if value and value.err then
      return unread(value)
    end
    values[index] = value
  end
else
  for first = 1, counter_count, KEYS_PER_READ do
    local read = redis.pcall('MGET', unpack(keys, first, math.min(first + KEYS_PER_READ - 1, counter_count)))
    if read.err then
      return unread(read)
    elseif first == 1 then
      values = read
    else
      for index, value in ipairs(read) do
        values[first + index - 1] = value
      end
    end
  end
end

