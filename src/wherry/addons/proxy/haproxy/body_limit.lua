-- The filter `lua.body_limit BYTES`, which counts a request's body that does not state its length.
-- HAProxy's own rules see only the start of such a body.

local BodyLimit = { id = "body_limit", flags = filter.FLT_CFG_FL_HTX }
BodyLimit.__index = BodyLimit

function BodyLimit:new()
  return setmetatable({ left = self.most_bytes }, BodyLimit)
end

function BodyLimit:http_headers(_, message)
  if not message:is_resp() then
    filter.register_data_filter(self, message.channel)
  end
  return filter.CONTINUE
end

-- HAProxy heeds no error from here, and loses a reply from `txn:done`. So the body is ended, and `http_end` refuses it.
function BodyLimit:http_payload(txn, message)
  self.left = self.left - #(message:body() or "")
  if self.left < 0 then
    txn:set_var("txn.is_too_large", true)
    message:set_eom()
  end
  return message:input()
end

-- It runs before the last part is sent on. An error drops that part, so the endpoint never sees such a request end.
function BodyLimit:http_end()
  return self.left < 0 and filter.ERROR or filter.CONTINUE
end

core.register_filter("body_limit", BodyLimit, function(class, arguments)
  class.most_bytes = tonumber(arguments[1])
  return class
end)
