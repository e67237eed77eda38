-- The semaphore: the twin of meter/slots.rs, where `window` is a slot's lifetime.
--
-- It is a sorted set of slot ids. A held slot's score is its expiry; a release that arrived before
-- its take has the negative of its expiry. So all that has expired lies between -now and now.

local function semaphore()
  local RETRY_HINT = SECOND
  local now_text = format('%d', now)

  local function score_of(slots, id)
    local score = slots.changed[id] or not slots.cleared and tonumber(call('ZSCORE', slots.key, id)) or 0
    return math.abs(score) > now and score or 0
  end

  local function set_score(slots, id, was, score)
    slots.changed[id] = score
    slots.used = slots.used + (score > 0 and 1 or 0) - (was > 0 and 1 or 0)
  end

  local gauge = {}

  function gauge.load(key)
    local used = redis.pcall('ZCOUNT', key, '(' .. now_text, '+inf')
    if type(used) ~= 'number' then
      return nil, used
    end
    return { key = key, used = used, changed = {} }
  end

  function gauge.apply(op, slots, admitted, forced, times, vetoed)
    local action, id, expires = op.action, op.slot, now + op.window
    local fits, wait = true, 0
    if action == TAKE and op.units > 0 then
      fits = slots.used < op.limit
      wait = fits and 0 or op.limit == 0 and math.huge or RETRY_HINT
      local was = (fits and admitted or forced) and score_of(slots, id)
      if was and was >= 0 then
        set_score(slots, id, was, expires)
      end
    elseif admitted and action == RENEW then
      local was = score_of(slots, id)
      fits = was > 0
      if fits then
        set_score(slots, id, was, expires)
      end
    elseif admitted and action == RELEASE then
      local was = score_of(slots, id)
      set_score(slots, id, was, was > 0 and 0 or -expires)
    elseif admitted and action == RESET then
      slots.used, slots.changed, slots.cleared = 0, {}, true
    end
    if times then
      local used = slots.used
      report(vetoed, fits, wait, 0, 0, math.max(op.limit - used, 0), used > 0 and now + RETRY_HINT or now, used, now)
    end
    return fits
  end

  -- Whatever may empty the set comes last: a migrating slot refuses commands on a key that is gone.
  function gauge.save(slots)
    local key, expires = slots.key, 0
    if slots.cleared then
      call('DEL', key)
    end
    for id, score in pairs(slots.changed) do
      call('ZADD', key, format('%d', score), id)
      expires = math.max(expires, math.abs(score))
    end
    if expires > now and call('PTTL', key) * 1000 < expires - now then
      call('EXPIRE', key, ttl(expires))
    end
    if not slots.cleared or next(slots.changed) then
      call('ZREMRANGEBYSCORE', key, '-' .. now_text, now_text)
    end
  end

  return gauge
end

