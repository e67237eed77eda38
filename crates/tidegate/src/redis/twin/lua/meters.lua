-- The meters whose state is a counter: the twins of the files in meter/. `wait` is given the units
-- that are missing from the balance.

local function token_bucket()
  local function time_to_regain(op, bucket, units)
    local limit, window = op.limit, op.window
    if units == 0 or limit == 0 then
      return units == 0 and 0 or window
    end
    local wait = mul_div(units - 1, window, window - bucket.rest + limit - 1, limit)
    return wait < MAX_WAIT and wait or MAX_WAIT
  end
  return {
    apply = apply_to_counter,
    rewind = rewind_counter,
    lends = true,
    wait = time_to_regain,
    advance = function(op, bucket, to)
      local used, rest, window = bucket.used, 0, op.window
      if used > 0 then
        local progress, gained = bucket.rest < window and bucket.rest or window - 1, 0
        gained, rest = mul_div(to - bucket.at, op.limit, progress, window)
        used = used - gained
      end
      if used <= 0 then
        used, rest = 0, 0
      end
      bucket.used, bucket.rest, bucket.at = used, rest, to
    end,
    balance = function(op, bucket)
      return op.size - bucket.used
    end,
    adjust = function(_, bucket, units)
      bucket.used = add_units(bucket.used, units)
      if bucket.used == 0 then
        bucket.rest = 0
      end
    end,
    recovery = function(op, bucket)
      return time_to_regain(op, bucket, bucket.used)
    end,
  }
end

local function leaky_bucket()
  local gauge = token_bucket()
  gauge.wait = gauge.recovery
  gauge.balance = function(op, queue)
    return queue.used == 0 and op.limit or -queue.used
  end
  return gauge
end

local function fixed_window()
  local function bounds(op, at)
    if at < op.origin then
      return op.origin - op.before, op.origin
    end
    local start = at - (at - op.origin) % op.window
    return start, start + op.window
  end
  local function recovery(op, counter)
    local _, finish = bounds(op, counter.at)
    return counter.used == 0 and 0 or finish - counter.at
  end
  return {
    apply = apply_to_counter,
    rewind = rewind_counter,
    wait = recovery,
    recovery = recovery,
    advance = function(op, counter, to)
      if counter.at < bounds(op, to) then
        counter.used = 0
      end
      counter.rest, counter.at = 0, to
    end,
    balance = function(op, counter)
      return op.limit - counter.used
    end,
    adjust = function(op, counter, units, charged_at)
      if charged_at >= bounds(op, counter.at) then
        counter.used = add_units(counter.used, units)
      end
    end,
  }
end

local function sliding_window()
  local function time_left(op, counter)
    return op.window - counter.at % op.window
  end
  local function balance(op, counter)
    local previous = mul_div(counter.rest, time_left(op, counter), op.window - 1, op.window)
    return op.limit - counter.used - previous
  end
  return {
    apply = apply_to_counter,
    rewind = rewind_counter,
    balance = balance,
    advance = function(op, counter, to)
      local start = to - to % op.window
      if counter.at < start then
        counter.used, counter.rest = 0, counter.at >= start - op.window and counter.used or 0
      end
      counter.at = to
    end,
    wait = function(op, counter, missing)
      local room = op.limit - balance(op, counter) - missing
      if room >= counter.used then
        return time_left(op, counter) - mul_div(room - counter.used, op.window, 0, counter.rest)
      end
      return time_left(op, counter) + op.window - mul_div(room, op.window, 0, counter.used)
    end,
    adjust = function(op, counter, units, charged_at)
      local start = counter.at - counter.at % op.window
      if charged_at >= start then
        counter.used = add_units(counter.used, units)
      elseif charged_at >= start - op.window then
        counter.rest = add_units(counter.rest, units)
      end
    end,
    recovery = function(op, counter)
      if counter.used > 0 then
        return time_left(op, counter) + op.window
      end
      return counter.rest > 0 and time_left(op, counter) or 0
    end,
  }
end

-- Serial numbers, each let through once. `window` is how long the latest is remembered.
local function once()
  return {
    apply = function(op, latest, admitted)
      local fits = op.action ~= TAKE or op.units > latest.used
      if admitted and fits and op.action == TAKE then
        latest.used, latest.rest, latest.at = op.units, 0, now
      end
      latest.expires = latest.used > 0 and op.window > 0 and latest.at + op.window or 0
      if latest.expires <= now or admitted and op.action == RESET then
        clear_counter(latest)
      end
      return fits
    end,
  }
end

