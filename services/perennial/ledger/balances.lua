-- Every read and write of the balances. balances.py says what the keys hold.
local operation, prefix, partitions, spare_generation = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4]
local given = cjson.decode(ARGV[5])
local meta, ready, held, warned = prefix .. 'meta', prefix .. 'ready', prefix .. 'held', prefix .. 'warned'
local WARNING_MS = 30000

-- After a flush, a restart or a fail-over nothing here can be trusted, so a new generation begins.
local server = string.match(redis.call('INFO', 'server'), 'run_id:(%x+)')
if redis.call('HGET', meta, 'server') ~= server then
  redis.call('UNLINK', meta, ready, held, warned)
  for partition = 0, partitions - 1 do
    redis.call('UNLINK', prefix .. 'accounts:' .. partition, prefix .. 'tickets:' .. partition)
  end
  redis.call('HSET', meta, 'server', server, 'generation', spare_generation)
end
local generation = redis.call('HGET', meta, 'generation')
local is_open = redis.call('SCARD', ready) == partitions

-- What a scope's tickets add up to, by meter, with their number last. Each is read and written once.
local METERS, COUNT = 7, 8
local holds = {}
local function hold_of(scope)
  if not holds[scope] then
    local stored = redis.call('HGET', held, scope)
    holds[scope] = stored and cmsgpack.unpack(stored) or {0, 0, 0, 0, 0, 0, 0, 0}
  end
  return holds[scope]
end

local function shift(scopes, amounts, sign)
  for _, scope in ipairs(scopes) do
    local hold = hold_of(scope)
    for meter = 1, METERS do hold[meter] = hold[meter] + sign * amounts[meter] end
    hold[COUNT] = hold[COUNT] + sign
  end
end

local function issue(partition, ticket, scopes, amounts)
  if redis.call('HSETNX', prefix .. 'tickets:' .. partition, ticket, cmsgpack.pack(scopes, amounts)) == 1 then
    shift(scopes, amounts, 1)
  end
end

-- Take a ticket back, or with `amounts` have it hold only those.
local function settle(partition, ticket, amounts)
  local tickets = prefix .. 'tickets:' .. partition
  local stored = redis.call('HGET', tickets, ticket)
  if not stored then return end
  local scopes, before = cmsgpack.unpack(stored)
  shift(scopes, before, -1)
  redis.call('HDEL', tickets, ticket)
  if amounts then issue(partition, ticket, scopes, amounts) end
end

local function tallies_of(scope)
  local root, found = string.match(scope, '^tree:(.*)') or string.match(scope, '^team:(.*)'), {}
  for partition = 0, partitions - 1 do
    for _, stored in ipairs(redis.call('HMGET', prefix .. 'accounts:' .. partition, scope, root and 'agent:' .. root or '')) do
      if stored then found[#found + 1] = stored end
    end
  end
  return found
end

local function spent_of(limit)
  if not limit.spent then
    limit.spent = 0
    for _, stored in ipairs(tallies_of(limit.scope)) do
      local tally = cjson.decode(stored)[1]
      if tally[1] >= limit.since then
        limit.spent = limit.spent + tally[2][limit.meter] - (limit.mark > 0 and tally[limit.mark][limit.meter] or 0)
      end
    end
  end
  return limit.spent
end

-- A warning is entrusted to one asker at a time, until the ledger has read it in the log.
local function gets_warning(limit, asker)
  local stored = redis.call('HGET', warned, limit.name) or ''
  if stored == limit.window then return false end
  local window, holder, expiry = string.match(stored, '^(%d+) (%S+) (%d+)$')
  if window == limit.window and given.now < tonumber(expiry) then return holder == asker end
  redis.call('HSET', warned, limit.name, string.format('%s %s %.0f', limit.window, asker, given.now + WARNING_MS))
  return true
end

local function confirm_warning(name, window)
  if string.match(redis.call('HGET', warned, name) or '', '^%d+') == window then redis.call('HSET', warned, name, window) end
end

-- The verdict, the limit that it is about, and what is spent of that.
local function judge(partition, ticket, limits, scopes, amounts)
  if not is_open then return {'closed'} end
  if redis.call('HEXISTS', prefix .. 'tickets:' .. partition, ticket) == 1 then return 'granted' end
  local busy
  for at, number in ipairs(limits) do
    local limit = given.limits[number]
    local spent, need = spent_of(limit), amounts[limit.meter]
    if spent >= limit.amount or spent + need > limit.amount then return {'spent', at} end
    if spent + hold_of(limit.scope)[limit.meter] + need > limit.amount then busy = busy or {'busy', at} end
    if spent >= limit.amount * limit.warn_at and gets_warning(limit, partition .. ':' .. ticket) then
      return {'warning', at, spent}
    end
  end
  if busy then return busy end
  issue(partition, ticket, scopes, amounts)
  return 'granted'
end

local operations = {}

function operations.exchange()
  for _, each in ipairs(given.settlements) do settle(each[1], each[2], each[3] ~= cjson.null and each[3]) end
  local verdicts = {}
  for at, ask in ipairs(given.asks) do verdicts[at] = judge(unpack(ask)) end
  return cjson.encode(verdicts)
end

-- A former owner's ticket that no intent names will never be used. One that the last sweep named and this one does not
-- has closed, though a rival that was behind may have issued it again after the closing was posted.
local function sweep(partition)
  local before, named = cmsgpack.unpack(redis.call('HGET', meta, 'inherited:' .. partition) or '') or {}, {}
  for ticket, each in pairs(given.inherited) do
    issue(partition, ticket, unpack(each))
    named[ticket] = true
  end
  for _, ticket in ipairs(redis.call('HKEYS', prefix .. 'tickets:' .. partition)) do
    if not named[ticket] and (before[ticket] or tonumber(string.match(ticket, '^%d+')) < given.epoch) then
      settle(partition, ticket)
    end
  end
  redis.call('HSET', meta, 'inherited:' .. partition, cmsgpack.pack(named))
end

-- Two supervisors can both think that they have a partition. They agree on every offset, so the one in front wins.
function operations.post()
  local partition = given.partition
  local fields = redis.call('HMGET', meta, 'offset:' .. partition, 'front:' .. partition)
  if given.generation ~= generation or given.base > tonumber(fields[1] or 0) then return 'lacking' end
  if given.offset < tonumber(fields[1] or 0) then
    -- Their costs are in the accounts, but a rival of an older release may not have understood that they closed.
    for _, ticket in ipairs(given.closed) do settle(partition, ticket) end
    return 'passed'
  end
  if given.offset < tonumber(fields[2] or 0) then return 'behind' end
  redis.call('HSET', meta, 'front:' .. partition, given.offset)
  if #ARGV > 5 then redis.call('HSET', prefix .. 'accounts:' .. partition, unpack(ARGV, 6)) end
  if given.more then return 'taken' end

  redis.call('HSET', meta, 'offset:' .. partition, given.offset)
  for _, ticket in ipairs(given.closed) do settle(partition, ticket) end
  for _, each in ipairs(given.warned) do confirm_warning(each.name, each.window) end
  if given.inherited ~= cjson.null then
    sweep(partition)
    if given.acknowledged == generation then redis.call('SADD', ready, partition) end
  end
  if given.is_stopped then redis.call('SREM', ready, partition) end
  return 'taken'
end

function operations.read()
  for partition = 0, partitions - 1 do
    if redis.call('HEXISTS', meta, 'offset:' .. partition) == 0 then return false end
  end
  local found = {}
  for at, scope in ipairs(given) do found[at] = {cjson.encode(hold_of(scope)), tallies_of(scope)} end
  holds = {}
  return found
end

local result = operations[operation]()
for scope, hold in pairs(holds) do
  if hold[COUNT] > 0 then redis.call('HSET', held, scope, cmsgpack.pack(hold)) else redis.call('HDEL', held, scope) end
end
return {generation, is_open and 1 or 0, result}
