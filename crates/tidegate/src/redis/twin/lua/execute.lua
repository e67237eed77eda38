-- Reads every key before it writes any. plan.rs describes the arguments.

-- In the order of the meters' numbers in plan.rs.
local builders = { token_bucket, leaky_bucket, fixed_window, sliding_window, once, sliding_log, semaphore }

-- How many keys one MGET is given, well within what `unpack` can spread.
local KEYS_PER_READ = 4000

local plan = ARGV[#ARGV]
local keys = #ARGV > 1 and ARGV or KEYS
local counter_count, op_count, run_count, step_count, position = unpack_at('<I4I4I4I4', plan)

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

local ops, gauges = {}, {}
for index = 1, op_count do
  local meter, action, binding, forced, leases, limit, window, size, origin, before
  local units, patience, charged_at, granted, want, ceiling, floor, slot
  meter, action, binding, forced, leases, limit, window, size, origin, before,
    units, patience, charged_at, granted, want, ceiling, floor, slot, position =
    unpack_at('<BBBBBddddddddddddc8', plan, position)
  gauges[meter] = gauges[meter] or builders[meter]()
  ops[index] = {
    gauge = gauges[meter], action = action, binding = binding == 1, forced = forced == 1,
    limit = limit, window = window, size = size, origin = origin, before = before,
    units = units, patience = patience, charged_at = charged_at, granted = granted,
    leases = leases == 1, want = want, ceiling = ceiling, floor = floor, slot = slot,
  }
end

local states = {}
-- After the counters come the logs and semaphores, each with a byte that names its meter.
local collections = {}
for index = counter_count + 1, #keys - (keys == ARGV and 1 or 0) do
  local gauge = gauges[plan:byte(position)]
  local state, failure = gauge.load(keys[index])
  if not state then
    return unread(failure)
  end
  states[index], collections[index], position = state, gauge, position + 1
end

-- A run is one plain take, and the first and last of the keys that it is done to.
for _ = 1, run_count do
  local op_index, first, last
  op_index, first, last, position = unpack_at('<I4I4I4', plan, position)
  local op = ops[op_index]
  for index = first, last do
    if not take_directly(op, keys[index], values[index]) then
      states[index] = load_counter(values[index])
      apply_to_counter(op, states[index], true, false, 1)
    end
  end
end

local function state_of(index)
  local state = states[index] or load_counter(values[index])
  states[index] = state
  return state
end

-- A step is an operation, its key, how many times in a row it is done, and its group's length.
local STEP, STEP_SIZE = '<I4I4I4I4', 16
local group_left, veto = 0, nil
for _ = 1, step_count do
  local op_index, key_index, times, group_length = unpack_at(STEP, plan, position)
  if group_left == 0 then
    group_left, veto = group_length, nil
    for member = position, group_length > 1 and position + (group_length - 1) * STEP_SIZE or 0, STEP_SIZE do
      local member_op, member_key = unpack_at(STEP, plan, member)
      local op = ops[member_op]
      -- A look that charges nothing. It has no `times`, so it is not reported.
      if op.binding and not op.gauge.apply(op, state_of(member_key), false, false) then
        veto = member
        break
      end
    end
  end
  local op = ops[op_index]
  op.gauge.apply(op, state_of(key_index), not veto, op.forced, times, veto == position)
  group_left, position = group_left - 1, position + STEP_SIZE
end

for index, state in pairs(states) do
  if collections[index] then
    collections[index].save(state)
  else
    save_counter(keys[index], state, values[index])
  end
end
return { now, values, table.concat(reports) }
