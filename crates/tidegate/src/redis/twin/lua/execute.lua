-- Does all that the shortcut has not.

-- In the order of the meters' numbers in plan.rs.
local builders = { token_bucket, leaky_bucket, fixed_window, sliding_window, once, sliding_log, semaphore }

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

local function state_of(index)
  local state = states[index] or load_counter(values[index])
  states[index] = state
  return state
end

for key_index, op_index in pairs(left_over) do
  apply_to_counter(ops[op_index], state_of(key_index), true, false, 1)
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
