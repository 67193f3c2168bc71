# Differences that the two searches do not report. Each also stands in docs/compatibility.md.
#   - signature: a regular expression for the whole signature, as the report prints it
#     change:    one for a part of a line that says what was sent, such as `spec.ports = []` (optional).
#                A sequence has a line for each request up to the difference, such as `APPLY status {"spec":{}}`.
#     details:   one for a part of the comment above a sequence's case (optional)
#     kinds:     one for the short names of resources.yaml (optional)
#     sequences: true if the signature is one of the stateful comparison's (optional)
#     why:       the reason to differ
- signature: differs at body\.(status\.conditions|spec\.versions\.schema\.\S+\.items)
  change: (conditions|items)( = \[\]|\[0\] removed)$
  kinds: crd
  why: An empty list is written back in one way, however it was sent.
- signature: (missing|extra) cause \S+(Time|Timestamp) FieldValue\w+|differs at body\.(\S+(Time|Timestamp|timeAdded|\.time)|metadata\.(generation|managedFields(\.fieldsV1\.f:(status|metadata))?))
  change: ' = "0001-01-01T00:00:00(\.0+)?Z"$'
  why: The first instant of the year 1 is stored as no time at all.
- signature: "reference 500, subject 403: .*PodSpec\\.runtimeClassName.*"
  kinds: pod
  why: A runtime class whose name cannot stand in a URL is refused as missing, not with a server error.
- signature: extra cause spec\.ports\.name FieldValueRequired
  change: ^spec\.ports = \[\{.*\},\{
  kinds: svc
  why: An update that lists one node port twice is refused as invalid, not with a server error.
- signature: (extra|missing) warning spec\.(containers\.(env|ports)|affinity\.\S+\.labelSelector)
  change: \(65 long\)$
  why: A flood of warnings is cut off by their length, and wherry's words are its own.
- signature: missing warning unknown field .*
  change: ^apiVersion =
  kinds: event|event1|hpa|hpa1
  why: An object that is sent to the other form's URL is refused for that alone, without being read as the other form.
- signature: differs at body\.status\.(audiences|authenticated|user\..*|evaluationError)
  change: ^status
  kinds: tokenreview|.*access
  why: A review's status is the server's answer alone; upstream echoes parts of one that the caller sent.
- signature: reference 422, subject 400. decoding .*any.*
  change: \.dependencies
  kinds: crd
  why: A schema's `dependencies`, which Kubernetes forbids, is a 400 if it is malformed.
- signature: differs at body\.metadata\.managedFields
  change: '[tT]emplate\.metadata\.managedFields\[0\]\.fieldsV1 = [^{]'
  why: A template's `fieldsV1` that is not a map makes upstream drop the record of the whole object, which wherry keeps.
- signature: '[A-Z]+( status)?: differs at body\.(metadata\.managedFields\.fieldsV1\.f:spec\.f:|spec\.)internalTrafficPolicy'
  sequences: true
  kinds: svc
  change: '"ExternalName"'
  why: An ExternalName Service loses its internalTrafficPolicy, which upstream keeps and mostly hides.
- signature: 'STRATEGIC: missing warning unknown field \\"spec\.devices\.(attributes|capacity)\.\$.*'
  sequences: true
  kinds: resourceslice
  why: After a strategic patch, upstream leaves a map's key out of the path of an unknown field.
- signature: '(MERGE|STRATEGIC|JSONPATCH|EDIT|PUT): differs at body\.metadata\.managedFields'
  sequences: true
  kinds: sa
  change: '^APPLY .*"secrets":\[[^\]]*"name":null'
  details: reference has nothing
  why: Once a secret without a name was applied, any update makes upstream drop the record, which wherry keeps.
- signature: 'STRATEGIC( status)?: differs at body\.metadata\.finalizers'
  sequences: true
  change: '^JSONPATCH .*"/metadata/finalizers/|"finalizers":\[[^\]]*("[^",]+"),[^\]]*\1'
  details: 'finalizers\.\d+: reference has "[^"]+", subject has "'
  why: Among finalizers that hold a duplicate, a strategic patch puts a new one first.
- signature: 'APPLY( status)?: differs at body\.metadata\.managedFields\.time'
  sequences: true
  change: '^APPLY (status .*"spec"|\{.*"status"):.*\Z'
  details: 'reference has "<time>", subject has nothing'
  why: An apply whose only change is in a part that is then reset, leaves its entry's time as it was.
- signature: '(APPLY|MERGE|STRATEGIC|JSONPATCH|EDIT|PUT): differs at body\.[\w.]+'
  sequences: true
  change: '^DELETE (.*\n)+.*\[\].*\Z'
  details: 'reference has \[\], subject has null'
  why: The reply to the write that ends a deletion has `null` for an empty required list, as every other reply does.
- signature: differs at body\.status\.devices
  kinds: claim
  change: ^status\.allocation\.devices\.results\[\d+\]\.shareID =
  why: 1.34 takes a device for deallocated by a `shareID` that it then drops, which later releases do not.
- signature: '(PUT|EDIT): differs at body\.metadata\.managedFields(\.fieldsV1\.f:(binaryData|data)\S*)?'
  sequences: true
  kinds: cm|secret
  change: '^(PUT|EDIT) .*"(binaryData|data)":\{[^}]*:null'
  why: Bytes that are sent as `null` are the empty ones that are stored, so nothing changes its owner.
