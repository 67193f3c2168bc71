# Differences that the generator does not report. Each also stands in docs/compatibility.md.
#   - signature: a regular expression for the whole signature, as the report prints it
#     kinds:     a regular expression for the short names of resources.yaml (optional)
#     why:       the reason to differ
- signature: missing cause (spec\.(containers\.(ports|resizePolicy)|resources\.claims|securityContext\.supplementalGroups|volumes\.ephemeral\.volumeClaimTemplate\.metadata\.(finalizers|managedFields|ownerReferences))|binaryData) FieldValueForbidden
  kinds: pod|podtemplate|rc|deploy|rs|sts|ds|job|cronjob|cm
  why: An empty list or map is the same as an absent one, so it is allowed where the field is forbidden.
- signature: differs at body\.metadata\.managedFields\.fieldsV1\.f:status\.f:allocatable
  kinds: node
  why: An empty `allocatable` is the same as an absent one, so it is defaulted before its owner is recorded.
- signature: (missing|extra) cause status\.(startTime FieldValueRequired|completionTime FieldValueInvalid)|differs at body\.(spec\.taints\.timeAdded|status\.(startTime|last\w+Time)|metadata\.managedFields\.fieldsV1\.f:status)
  kinds: job|cronjob|node|pod|pv
  why: Times are read to the second, and the first instant of the year 1 is read as no time at all.
- signature: missing cause metadata\.deletionTimestamp FieldValueInvalid|differs at body\.\S*metadata\.deletionTimestamp
  why: The first instant of the year 1 is read as no time at all.
- signature: missing cause metadata\.generateName FieldValueInvalid
  why: Once an object exists its generateName has no effect, so an update does not check it.
- signature: "reference 500, subject 403: .*PodSpec\\.runtimeClassName.*"
  kinds: pod
  why: A runtime class whose name cannot stand in a URL is refused as missing, not with a server error.
- signature: (extra|missing) warning spec\.(containers\.(env|ports)|affinity\.\S+\.labelSelector)
  kinds: pod|podtemplate|rc|deploy|rs|sts|ds|job|cronjob
  why: A flood of warnings is cut off by their number, and upstream cuts it off by their length.
- signature: differs at body\.metadata\.managedFields(\.fieldsV1\.f:(endpoints|ports|rules|status\.f:currentMetrics))?
  kinds: slice|limits|csinode|clusterrole|hpa
  why: An empty list is the same as an absent one, so sending one gives no ownership of the field.
- signature: missing cause (spec\.behavior\.scale(Up|Down)\.policies FieldValueRequired|parameters FieldValueForbidden)
  kinds: hpa|storageclass
  why: An empty list or map is the same as an absent one, so empty policies are defaulted and empty parameters are no change.
- signature: missing warning unknown field .*
  kinds: event|event1|hpa|hpa1
  why: An object that is sent to the other form's URL is refused for that alone, without being read as the other form.
- signature: differs at body\.metadata\.managedFields(\.fieldsV1\.f:spec\.f:devices.*)?|missing cause spec\.metadata\.(finalizers|managedFields|ownerReferences) FieldValueForbidden
  kinds: claim|claimtemplate|resourceslice
  why: An empty list is the same as an absent one, so it is neither owned nor forbidden.
- signature: missing cause status\.allocation FieldValueInvalid
  kinds: claim
  why: Administrative access to a device that the namespace does not allow is refused for that alone.
- signature: differs at body\.metadata\.generation
  kinds: validatinghook|mutatinghook|netpol
  why: An empty list is the same as an absent one, so sending one is no change.
- signature: missing cause (first|last)Timestamp FieldValueInvalid|differs at body\.metadata\.managedFields\.fieldsV1\.f:status\.f:(lastScaleTime|allocation\.f:allocationTimestamp)
  kinds: event1|hpa|hpa1|claim
  why: The first instant of the year 1 is read as no time at all.
- signature: extra cause spec\.ports\.name FieldValueRequired
  kinds: svc
  why: An update that lists one node port twice is refused as invalid, not with a server error.
- signature: differs at body\.status\.(audiences|authenticated|user\..*|evaluationError)|differs at body\.spec\.extra\..*
  kinds: tokenreview|.*access
  why: A review's status is the server's answer alone; upstream echoes parts of one that the caller sent.
- signature: reference 422, subject 400. decoding .*any|(missing|extra) cause spec\..*(dependencies|fieldPath|selectableFields\.jsonPath|\.default\b|caBundle).*|(missing|extra) cause (status\.storedVersions|metadata\.annotations) .*|differs at body\..*(\.items|conditions)
  kinds: crd
  why: >-
    In a definition that is wrong in several ways, or uses `dependencies`, an empty list of `items` or a bound past 64
    bits, the causes that follow from the first can differ.
- signature: differs at body\.metadata\.managedFields
  why: An empty list is the same as an absent one, so it is not owned, and only `[{}]` clears managedFields, not `[]`.
- signature: missing cause spec\.metadata\.(creation|deletion)Timestamp FieldValueForbidden|differs at body\.metadata\.managedFields\.fieldsV1\.f:metadata
  kinds: claim|claimtemplate
  why: The first instant of the year 1 is read as no time at all.
