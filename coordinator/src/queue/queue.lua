-- The queue in Redis. Each operation is atomic, and uses Redis's clock alone. ARGV[1] names the operation.
--
-- Keys, each after the prefix:
--   job:KEY                  hash: pool, user, class, action, tries, lease
--   lane:POOL:USER           sorted set of the keys that are not leased: the heaviest class first, then by arrival
--   users:POOL               set of the users whose lane may hold a key
--   turns                    hash: when each user was last served, on the counter in its field "clock"
--   wanted, leases           sorted sets of keys, by the time at which the interest or the lease runs out
--   ended:KEY                the verdict, for a few seconds
--   rosters, roster:ID       the coordinators, and each one's agents
local PREFIX = 'kfarm:v1:'
local WANTED, LEASES, TURNS = PREFIX .. 'wanted', PREFIX .. 'leases', PREFIX .. 'turns'
local MAX_SWEPT = 2000
local AFTER_ALL = 2 ^ 50
local ARRIVALS = 2 ^ 44

local call = redis.call
local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function job_key(key) return PREFIX .. 'job:' .. key end
local function users_key(pool) return PREFIX .. 'users:' .. pool end
local function lane_key(pool, user) return PREFIX .. 'lane:' .. pool .. ':' .. user end
local function ended_key(key) return PREFIX .. 'ended:' .. key end

-- Channels ignore the database's number, so the caller names this one.
local channel = ARGV[2]
local function wake() call('PUBLISH', channel, '') end

local function enqueue(key, pool, user, class)
  call('ZADD', lane_key(pool, user), call('HINCRBY', TURNS, 'clock', 1) - class * ARRIVALS, key)
  call('SADD', users_key(pool), user)
end

local function dequeue(key)
  if call('ZREM', LEASES, key) == 1 then return end
  local pool, user = unpack(call('HMGET', job_key(key), 'pool', 'user'))
  if not pool then return end
  call('ZREM', lane_key(pool, user), key)
  if call('EXISTS', lane_key(pool, user)) == 0 then call('SREM', users_key(pool), user) end
end

local function drop(key)
  dequeue(key)
  call('DEL', job_key(key))
  call('ZREM', WANTED, key)
end

local function finish(key, verdict, echo)
  drop(key)
  call('SET', ended_key(key), verdict, 'PX', echo)
  call('PUBLISH', channel, key .. ' ' .. verdict)
end

local function requeue(key, blame, most_tries, echo)
  if blame ~= '' and call('HINCRBY', job_key(key), 'tries', 1) >= tonumber(most_tries) then
    return finish(key, blame, echo)
  end
  local pool, user, class = unpack(call('HMGET', job_key(key), 'pool', 'user', 'class'))
  if not pool then return drop(key) end
  dequeue(key)
  call('HDEL', job_key(key), 'lease')
  enqueue(key, pool, user, class)
end

local function holds(key, lease) return call('HGET', job_key(key), 'lease') == lease end

local function is_batch(user) return user:sub(1, 1) == '~' end

-- Moves a batch's job that still waits to the lane of a user who is not a batch.
local function promote(key, user)
  local pool, owner, class, lease = unpack(call('HMGET', job_key(key), 'pool', 'user', 'class', 'lease'))
  if lease or is_batch(user) or not is_batch(owner) then return end
  dequeue(key)
  call('HSET', job_key(key), 'user', user)
  enqueue(key, pool, user, class)
end

-- Notes a lane's first key and its rank, or that it has none.
local function look_into(lane)
  local first = call('ZRANGE', lane_key(lane.pool, lane.user), 0, 0, 'WITHSCORES')
  lane.key, lane.rank = first[1], tonumber(first[2])
  if not lane.key then call('SREM', users_key(lane.pool), lane.user) end
  return lane
end

-- The lane of the user whose turn it is, and of that user's the one with the heaviest job.
local function next_lane(lanes, turns)
  local best, best_turn
  for _, lane in ipairs(lanes) do
    local turn = turns[lane.user] + (is_batch(lane.user) and AFTER_ALL or 0)
    if lane.key and (not best or turn < best_turn or turn == best_turn and lane.rank < best.rank) then
      best, best_turn = lane, turn
    end
  end
  return best
end

local operations = {}

-- limit, interest, then key, pool, user, class and action for each ticket. Returns nothing if the queue is full.
function operations.submit()
  local new = 0
  for at = 5, #ARGV, 5 do new = new + 1 - call('EXISTS', job_key(ARGV[at])) end
  if new > 0 and call('ZCARD', WANTED) + new > tonumber(ARGV[3]) then return false end
  local joined = {}
  for at = 5, #ARGV, 5 do
    local key, pool, user, class, action = unpack(ARGV, at, at + 4)
    joined[#joined + 1] = call('EXISTS', job_key(key))
    if joined[#joined] == 0 then
      call('DEL', ended_key(key))
      call('HSET', job_key(key), 'pool', pool, 'user', user, 'class', class, 'action', action)
      enqueue(key, pool, user, class)
    else
      promote(key, user)
    end
    call('ZADD', WANTED, now + ARGV[4], key)
  end
  wake()
  return joined
end

-- interest, then the keys. Returns for each an empty string while it is pending, its verdict, or nothing.
function operations.watch()
  local standings = {}
  for at = 4, #ARGV do
    local key = ARGV[at]
    if call('EXISTS', job_key(key)) == 1 then
      call('ZADD', WANTED, now + ARGV[3], key)
      standings[at - 3] = ''
    else
      standings[at - 3] = call('GET', ended_key(key))
    end
  end
  return standings
end

-- count, lease time, the first part of the lease ids, then the pools.
function operations.lease()
  local lanes, turns, leased = {}, {}, {}
  for at = 6, #ARGV do
    for _, user in ipairs(call('SMEMBERS', users_key(ARGV[at]))) do
      lanes[#lanes + 1] = look_into({ pool = ARGV[at], user = user })
      turns[user] = tonumber(call('HGET', TURNS, user) or 0)
    end
  end
  while #leased < tonumber(ARGV[3]) do
    local lane = next_lane(lanes, turns)
    if not lane then break end
    local key = lane.key
    call('ZREM', lane_key(lane.pool, lane.user), key)
    call('HSET', job_key(key), 'lease', ARGV[5] .. ':' .. #leased)
    call('ZADD', LEASES, now + ARGV[4], key)
    leased[#leased + 1] = { key, call('HGET', job_key(key), 'action') or '' }
    turns[lane.user] = call('HINCRBY', TURNS, 'clock', 1)
    call('HSET', TURNS, lane.user, turns[lane.user])
    look_into(lane)
  end
  return leased
end

-- lease time, then key and lease for each.
function operations.renew()
  local held = {}
  for at = 4, #ARGV, 2 do
    held[#held + 1] = holds(ARGV[at], ARGV[at + 1]) and 1 or 0
    if held[#held] == 1 then call('ZADD', LEASES, now + ARGV[3], ARGV[at]) end
  end
  return held
end

-- key, lease, verdict, echo.
function operations.finish()
  if holds(ARGV[3], ARGV[4]) then finish(ARGV[3], ARGV[5], ARGV[6]) end
end

-- key, lease, blame or an empty string, most tries, echo.
function operations.release()
  if holds(ARGV[3], ARGV[4]) then
    requeue(ARGV[3], ARGV[5], ARGV[6], ARGV[7])
    wake()
  end
end

-- blame, most tries, echo. Its message also shows subscribers that their connection is alive.
function operations.sweep()
  for _, key in ipairs(call('ZRANGEBYSCORE', WANTED, 0, now, 'LIMIT', 0, MAX_SWEPT)) do drop(key) end
  for _, key in ipairs(call('ZRANGEBYSCORE', LEASES, 0, now, 'LIMIT', 0, MAX_SWEPT)) do
    requeue(key, ARGV[3], ARGV[4], ARGV[5])
  end
  local jobs, running = call('ZCARD', WANTED), call('ZCARD', LEASES)
  if jobs == 0 then call('DEL', TURNS) end
  wake()
  return { jobs - running, running }
end

-- the coordinator's id, its roster, how long that lasts.
function operations.exchange()
  local all, others = PREFIX .. 'rosters', {}
  call('SET', PREFIX .. 'roster:' .. ARGV[3], ARGV[4], 'PX', ARGV[5])
  call('SADD', all, ARGV[3])
  for _, id in ipairs(call('SMEMBERS', all)) do
    local roster = id ~= ARGV[3] and call('GET', PREFIX .. 'roster:' .. id)
    if roster then others[#others + 1] = roster elseif id ~= ARGV[3] then call('SREM', all, id) end
  end
  return others
end

return operations[ARGV[1]]()
