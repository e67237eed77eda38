-- The sliding log: the twin of meter/sliding_log.rs.
--
-- It is one string: a header, then entries of (time, units), oldest first. Only the entries from
-- `first` up to `last` count, and a refunded one stays behind with no units. A long log is read a
-- page at a time and patched in place, so a call costs what it touches, not what the log holds.

local function sliding_log()
  local HEADER, HEADER_SIZE = '<I7I6I4I4', 21
  local ENTRY, ENTRY_SIZE = '<I7I6', 13
  local PAGE = 64

  local function offset(index)
    return HEADER_SIZE + index * ENTRY_SIZE
  end

  -- The entries from `from` up to `to`, as they were before this call.
  local function stored(log, from, to)
    if from >= to or to <= PAGE then
      return log.start:sub(offset(from) + 1, offset(to))
    end
    return call('GETRANGE', log.key, format('%d', offset(from)), format('%d', offset(to) - 1))
  end

  local function entry(log, index)
    local changed = log.changed[index]
    if changed then
      return changed[1], changed[2]
    end
    local page = index - index % PAGE
    log.pages[page] = log.pages[page] or stored(log, page, page + PAGE)
    return unpack_at(ENTRY, log.pages[page], (index - page) * ENTRY_SIZE + 1)
  end

  local function push(log, at, units)
    units = math.min(units, MAX_UNITS - log.used)
    if units == 0 then
      return
    end
    local newest, held = -1, 0
    if log.last > log.first then
      newest, held = entry(log, log.last - 1)
    end
    if newest < at then
      newest, held, log.last = at, 0, log.last + 1
    end
    log.changed[log.last - 1] = { newest, held + units }
    log.used = log.used + units
  end

  -- Drops the newest entries while they are empty or made at or after `since`, and sums them.
  local function drop_newest(log, since)
    local dropped = 0
    while log.last > log.first do
      local at, units = entry(log, log.last - 1)
      if units > 0 and at < since then
        break
      end
      log.last, dropped = log.last - 1, dropped + units
    end
    log.used = log.used - dropped
    return dropped
  end

  -- Takes units off the newest entries that are not later than `charged_at`.
  local function refund(log, charged_at, units)
    local low, high = log.first, log.last
    while low < high do
      local middle = math.floor((low + high) / 2)
      if entry(log, middle) <= charged_at then
        low = middle + 1
      else
        high = middle
      end
    end
    for index = low - 1, log.first, -1 do
      local at, held = entry(log, index)
      local refunded = math.min(units, held)
      if refunded > 0 then
        log.changed[index], log.used, units = { at, held - refunded }, log.used - refunded, units - refunded
      end
      if units == 0 then
        break
      end
    end
    drop_newest(log, math.huge)
  end

  local function time_to_leave(op, log, index)
    return math.max(entry(log, index) + op.window - log.at, 0)
  end

  local function clear(log)
    log.first, log.used, log.at, log.expires = log.last, 0, 0, 0
  end

  local gauge = {}

  function gauge.rewind(log, to)
    push(log, to, drop_newest(log, to))
  end

  function gauge.advance(op, log, to)
    log.at = to
    while log.first < log.last do
      local at, units = entry(log, log.first)
      if units > 0 and at + op.window > to then
        break
      end
      log.first, log.used = log.first + 1, log.used - units
    end
  end

  function gauge.balance(op, log)
    return op.limit - log.used
  end

  function gauge.wait(op, log, missing)
    for index = log.first, log.last - 1 do
      local _, units = entry(log, index)
      missing = missing - units
      if missing <= 0 then
        return time_to_leave(op, log, index)
      end
    end
    return 0
  end

  function gauge.adjust(op, log, units, charged_at)
    if units < 0 then
      refund(log, charged_at, -units)
    elseif charged_at + op.window > log.at then
      push(log, log.at, units)
    end
  end

  function gauge.load(key)
    local start = redis.pcall('GETRANGE', key, '0', format('%d', offset(PAGE) - 1))
    if type(start) ~= 'string' then
      return nil, start
    end
    local log = { key = key, start = start, pages = {}, changed = {}, at = 0, used = 0, first = 0, last = 0 }
    if #start >= HEADER_SIZE then
      log.at, log.used, log.first, log.last = unpack_at(HEADER, start)
    end
    return log
  end

  function gauge.apply(op, log, admitted, forced, times, vetoed)
    if admitted and op.action == RESET then
      clear(log)
    end
    local fits, wait, leased = count(op, log, admitted, forced, times)
    local recovery = log.last > log.first and time_to_leave(op, log, log.last - 1) or 0
    if times then
      local queued = log.at > now and log.at - now <= op.patience
      local remaining = queued and 0 or math.max(op.limit - log.used, 0)
      wait = wait or math.huge
      report(vetoed, fits, wait, fits and 0 or wait, leased, remaining, log.at + recovery, log.used, log.at)
    end
    log.expires, log.held = log.at + recovery, nil
    if recovery == 0 then
      clear(log)
    end
    return fits
  end

  function gauge.save(log)
    local key, first, last = log.key, log.first, log.last
    if log.expires <= now then
      return log.start ~= '' and call('DEL', key)
    end
    local changed = {}
    for index in pairs(log.changed) do
      changed[#changed + 1] = index >= first and index < last and index or nil
    end
    table.sort(changed)

    if last > PAGE and first < last - first and log.start ~= '' then
      call('SETRANGE', key, '0', pack(HEADER, log.at, log.used, first, last))
      for _, index in ipairs(changed) do
        call('SETRANGE', key, format('%d', offset(index)), pack(ENTRY, entry(log, index)))
      end
      return call('EXPIRE', key, ttl(log.expires))
    end
    -- Short, or more than half spent: write what is left of it afresh.
    local parts, from = { pack(HEADER, log.at, log.used, 0, last - first) }, first
    for _, index in ipairs(changed) do
      parts[#parts + 1] = stored(log, from, index) .. pack(ENTRY, entry(log, index))
      from = index + 1
    end
    parts[#parts + 1] = stored(log, from, last)
    call('SETEX', key, ttl(log.expires), table.concat(parts))
  end

  return gauge
end

