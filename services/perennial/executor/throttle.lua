-- One model's line. Takes an executor's report, grants what the limits allow, and returns whether there is
-- more to do, with that executor's grants. Returns nothing if it must report all its places again.
-- A ticket is "tenant age executor tokens". Times are in milliseconds, by Redis's clock.
--
-- meta     the fields of `state`
-- window   the tokens of the calls that started in each sixtieth of the last minute
-- leases   when each executor counts as dead, and in `reports` the number of its last report
-- queue    the tickets that wait
-- due      the grants that their executors have yet to take up
-- calls    every granted ticket, with when it started
-- running  how many of those each tenant has
-- used     each tenant's tokens, where they are ahead of state.level
-- by_calls the tenants that wait, fewest calls first; in `by_tokens` least used first; in `ranks` the entry of each
local meta, window, leases, reports, queue, due, calls, running, used, by_calls, by_tokens, ranks = unpack(KEYS)
local call, report = redis.call, cjson.decode(ARGV[1])
local time = call('TIME')
local now = time[1] * 1000 + time[2] / 1000
local tick, burst = math.floor(now / report.window * 60), report.window / 10

-- A server that has restarted, or taken over, may hold an old copy. That is no better than none.
local info = call('INFO', 'server')
local server = string.match(info, 'run_id:(%x+)', string.find(info, 'run_id:', 1, true))
local state = cmsgpack.unpack(call('GET', meta) or '')
if not state or state.server ~= server then
  call('UNLINK', unpack(KEYS))
  state = {
    server = server,
    heard = now, -- the last report
    closed = now + report.grace, -- nothing is granted before this
    patient = 0, -- no lease ends before this
    paced = now + burst, -- when the tokens granted so far will have been earned
    promised = 0, -- the tokens in `due`
    level = 0, -- where a tenant's tokens count from, so that being idle earns no credit
    short_of_tokens = false, -- whether the line last had to wait for tokens, and not for a free call
  }
end

local function parse(ticket)
  local tenant, executor, tokens = string.match(ticket, '^(.*) %x+ (%x+) (%d+)$')
  return tenant, executor, tonumber(tokens)
end

local function starting(key, word, most)
  return call('ZRANGEBYLEX', key, '[' .. word .. ' ', '(' .. word .. '!', 'LIMIT', 0, most)
end

local function used_by(tenant)
  return math.max(tonumber(call('ZSCORE', used, tenant)) or 0, state.level)
end

-- Redis breaks a tie by the entry's text, which starts with the tenant's tokens.
local function rank(tenant)
  local entry = call('HGET', ranks, tenant)
  if entry then
    call('ZREM', by_calls, entry)
    call('ZREM', by_tokens, entry)
  end
  if not starting(queue, tenant, 1)[1] then return call('HDEL', ranks, tenant) end
  entry = string.format('%016.0f%s', used_by(tenant), tenant)
  call('ZADD', by_calls, call('HGET', running, tenant) or 0, entry)
  call('ZADD', by_tokens, 0, entry)
  call('HSET', ranks, tenant, entry)
end

local function charge(tenant, tokens)
  call('ZADD', used, used_by(tenant) + tokens, tenant)
  if report.max_tokens then
    local paced = math.max(state.paced, now) + tokens / report.max_tokens * report.window
    state.paced = math.min(paced, now + report.window)
  end
end

-- The three steps of a call. Each does nothing if it has been taken before.
local function grant(ticket)
  if call('HSETNX', calls, ticket, 'due') == 0 then return end
  local tenant, executor, tokens = parse(ticket)
  call('ZREM', queue, ticket)
  call('ZADD', due, 0, executor .. ' ' .. ticket)
  call('HINCRBY', running, tenant, 1)
  state.promised = state.promised + tokens
  charge(tenant, tokens)
end

local function start(ticket)
  local _, executor, tokens = parse(ticket)
  if call('ZREM', due, executor .. ' ' .. ticket) == 0 then return end
  state.promised = state.promised - tokens
  call('HSET', calls, ticket, tick)
  if report.max_tokens then call('HINCRBY', window, tick, tokens) end
end

local function finish(ticket, spent)
  start(ticket)
  local started = call('HGET', calls, ticket)
  if not started then return call('ZREM', queue, ticket) end
  local tenant, _, tokens = parse(ticket)
  call('HDEL', calls, ticket)
  if call('HINCRBY', running, tenant, -1) == 0 then call('HDEL', running, tenant) end
  charge(tenant, math.max(spent, 1) - tokens)
  if report.max_tokens and spent ~= tokens then
    call('HINCRBY', window, spent > tokens and tick or started, spent - tokens)
  end
end

local function take_report()
  local tenants = {}
  for ticket, standing in pairs(report.places) do
    if standing == 'waits' then
      if call('HEXISTS', calls, ticket) == 0 then call('ZADD', queue, 0, ticket) end
    elseif standing == 'runs' then
      grant(ticket)
      start(ticket)
    else
      finish(ticket, standing)
    end
    tenants[parse(ticket)] = true
  end
  for tenant in pairs(tenants) do rank(tenant) end
  if report.pause > 0 then state.closed = math.max(state.closed, now + report.pause) end
end

local function forget(executor)
  call('ZREM', leases, executor)
  call('HDEL', reports, executor)
end

-- The waiting tickets of the dead may be many, so they are dropped only as their turns come.
local function bury()
  local dead = call('ZRANGEBYSCORE', leases, '-inf', now, 'LIMIT', 0, 1)[1]
  if not dead then return end
  forget(dead)
  for _, ticket in ipairs(call('HKEYS', calls)) do
    local tenant, executor, tokens = parse(ticket)
    if executor == dead then
      finish(ticket, call('HGET', calls, ticket) == 'due' and 0 or tokens)
      rank(tenant)
    end
  end
end

local recent
local function in_window()
  if not recent then
    recent = 0
    local ticks = call('HGETALL', window)
    for i = 1, #ticks, 2 do
      if tonumber(ticks[i]) < tick - 60 then call('HDEL', window, ticks[i]) else recent = recent + ticks[i + 1] end
    end
  end
  return recent + state.promised
end

-- Pacing spreads calls over the minute, and the window holds the limit. A call that is over the limit
-- by itself gets a minute of its own.
local function affordable(tokens)
  if not report.max_tokens then return true end
  return state.paced <= now + burst and in_window() + math.min(tokens, report.max_tokens) <= report.max_tokens
end

-- Tenants share whichever is scarce. A call that lacks tokens is passed only by tenants that have used less, so not for ever.
-- Returns whether it stopped only so as not to hold Redis up.
local function take_turns()
  for _ = 1, report.portion do
    local order = report.max_calls and not state.short_of_tokens and by_calls or by_tokens
    local entry = call('ZRANGE', order, 0, 0)[1]
    if not entry then return false end
    if report.max_calls and call('HLEN', calls) >= report.max_calls then
      state.short_of_tokens = false
      return false
    end
    local ticket = starting(queue, string.sub(entry, 17), 1)[1]
    local tenant, executor, tokens = parse(ticket)
    if not call('ZSCORE', leases, executor) then
      call('ZREM', queue, ticket)
    elseif affordable(tokens) then
      state.level = used_by(tenant)
      grant(ticket)
    elseif order == by_calls then
      state.short_of_tokens = true
    else
      return false
    end
    rank(tenant)
  end
  return true
end

local function answer()
  local latest = tonumber(call('HGET', reports, report.executor))
  -- A report that was given up on can still arrive, after a newer one.
  if report.known and not latest or latest and latest > report.number then return false end
  call('HSET', reports, report.executor, report.number)
  call('ZADD', leases, now + report.lease, report.executor)
  take_report()
  if report.last then forget(report.executor) end
  if now >= state.patient then bury() end
  if call('EXISTS', leases) == 0 then call('UNLINK', queue, used, by_calls, by_tokens, ranks) end
  if now < state.closed then return {0, {}} end

  local more = take_turns()
  call('ZREMRANGEBYSCORE', used, '-inf', state.level)
  local granted = starting(due, report.executor, report.portion)
  for i, entry in ipairs(granted) do granted[i] = string.sub(entry, #report.executor + 2) end
  return {(more or #granted == report.portion) and 1 or 0, granted}
end

-- When nobody has been heard, it may be Redis that was away.
if now - state.heard > report.grace then state.patient = now + report.grace end
state.heard = now
local reply = answer()
call('SET', meta, cmsgpack.pack(state))
return reply
