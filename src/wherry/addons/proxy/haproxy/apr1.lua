-- Checks a password against Apache's MD5 hash, which is htpasswd's default, and which crypt(3) does not know.

local DIGITS = "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
local BYTE_ORDER = {{1, 7, 13}, {2, 8, 14}, {3, 9, 15}, {4, 10, 16}, {5, 11, 6}, {12}}
local LONGEST_PASSWORD = 255
local accepted = {} -- By hash, a digest of the password that matched it, so that the rounds are paid for once.

local function spelled(sum)
  local text = ""
  for _, places in ipairs(BYTE_ORDER) do
    local bits = 0
    for _, place in ipairs(places) do
      bits = bits << 8 | sum:byte(place)
    end
    for _ = 0, #places do
      text = text .. DIGITS:sub((bits & 63) + 1, (bits & 63) + 1)
      bits = bits >> 6
    end
  end
  return text
end

local function apr1(md5, password, salt)
  local filler = md5(password .. salt .. password):rep(#password // 16 + 1):sub(1, #password)
  local seed = password .. "$apr1$" .. salt .. filler
  local length = #password
  while length > 0 do
    seed = seed .. (length & 1 == 1 and "\0" or password:sub(1, 1))
    length = length >> 1
  end
  local sum = md5(seed)
  for round = 0, 999 do
    local middle = (round % 3 > 0 and salt or "") .. (round % 7 > 0 and password or "")
    sum = md5(round % 2 == 1 and password .. middle .. sum or sum .. middle .. password)
  end
  return "$apr1$" .. salt .. "$" .. spelled(sum)
end

core.register_fetches("apr1_matches", function(txn)
  local function md5(data)
    return txn.c:digest(data, "md5")
  end
  local hash = txn:get_var("req.hash"):gsub("..", function(pair) return string.char(tonumber(pair, 16)) end)
  local salt = hash:match("^%$apr1%$([^$]*)%$")
  local password = txn.f:http_auth_pass() or ""
  if not salt or #password > LONGEST_PASSWORD then
    return "no"
  end
  local mark = txn.c:digest(hash .. password, "sha256")
  if accepted[hash] == mark or apr1(md5, password, salt) == hash then
    accepted[hash] = mark
    return "yes"
  end
  return "no"
end)
