# For each of the smaller kinds: its table, whether an update needs a version or makes a missing object, and what a
# deletion answers.
the life of a lease:
  - POST lease: {spec.holderIdentity: a}
  - {GET lease/x?includeObject=None: , headers: &table {Accept: "application/json;as=Table;v=v1;g=meta.k8s.io"}}
  - PUT lease/x?dryRun=All 422
  - PUT lease/other-x?dryRun=All
  - {DELETE lease/x: , only: kind}
the life of a limits:
  - POST limits
  - {GET limits/x?includeObject=None: , headers: *table}
  - {PUT limits/x?dryRun=All: , only: kind}
  - PUT limits/other-x?dryRun=All
  - {DELETE limits/x: , only: kind}
the life of a quota:
  - POST quota
  - {GET quota/x?includeObject=None: , headers: *table}
  - {PUT quota/x?dryRun=All: , only: kind}
  - PUT quota/other-x?dryRun=All 404
  - {DELETE quota/x: , only: kind}
the life of a pdb:
  - POST pdb: {spec.maxUnavailable: 50%}
  - {GET pdb/x?includeObject=None: , headers: *table}
  - PUT pdb/x?dryRun=All 422
  - PUT pdb/other-x?dryRun=All 404
  - {DELETE pdb/x: , only: kind}
the life of a role:
  - POST role
  - {GET role/x?includeObject=None: , headers: *table}
  - {PUT role/x?dryRun=All: , only: kind}
  - PUT role/other-x?dryRun=All
  - {DELETE role/x: , only: kind}
the life of a clusterrole:
  - POST clusterrole
  - {GET clusterrole/$u?includeObject=None: , headers: *table}
  - {PUT clusterrole/$u?dryRun=All: , only: kind}
  - PUT clusterrole/other-$u?dryRun=All
  - {DELETE clusterrole/$u: , only: kind}
the life of a binding:
  - POST binding: {subjects: [{kind: User, name: a}, {kind: User, name: b}, {kind: ServiceAccount, name: c, namespace: d}]}
  - {GET binding/x?includeObject=None: , headers: *table}
  - {PUT binding/x?dryRun=All: , only: kind}
  - PUT binding/other-x?dryRun=All
  - {DELETE binding/x: , only: kind}
the life of a clusterbinding:
  - POST clusterbinding
  - {GET clusterbinding/$u?includeObject=None: , headers: *table}
  - {PUT clusterbinding/$u?dryRun=All: , only: kind}
  - PUT clusterbinding/other-$u?dryRun=All
  - {DELETE clusterbinding/$u: , only: kind}
the life of a priority:
  - POST priority
  - {GET priority/$u?includeObject=None: , headers: *table}
  - {PUT priority/$u?dryRun=All: , only: kind}
  - PUT priority/other-$u?dryRun=All 404
  - {DELETE priority/$u: , only: kind}
the life of a runtimeclass:
  - POST runtimeclass
  - {GET runtimeclass/$u?includeObject=None: , headers: *table}
  - PUT runtimeclass/$u?dryRun=All 422
  - PUT runtimeclass/other-$u?dryRun=All
  - {DELETE runtimeclass/$u: , only: kind}
the life of a storageclass:
  - POST storageclass
  - {GET storageclass/$u?includeObject=None: , headers: *table}
  - {PUT storageclass/$u?dryRun=All: , only: kind}
  - PUT storageclass/other-$u?dryRun=All 404
  - {DELETE storageclass/$u: , only: kind}
the life of a csidriver:
  - POST csidriver: {spec.tokenRequests: [{audience: a}, {audience: b}]}
  - {GET csidriver/$u?includeObject=None: , headers: *table}
  - PUT csidriver/$u?dryRun=All 422
  - PUT csidriver/other-$u?dryRun=All 404
  - {DELETE csidriver/$u: , only: kind}
the life of a csinode:
  - POST csinode
  - {GET csinode/$u?includeObject=None: , headers: *table}
  - PUT csinode/$u?dryRun=All 422
  - PUT csinode/other-$u?dryRun=All 404
  - {DELETE csinode/$u: , only: kind}
the life of a capacity:
  - POST capacity
  - {GET capacity/x?includeObject=None: , headers: *table}
  - PUT capacity/x?dryRun=All 422
  - PUT capacity/other-x?dryRun=All 404
  - {DELETE capacity/x: , only: kind}
the life of a attachment:
  - POST attachment
  - {GET attachment/$u?includeObject=None: , headers: *table}
  - PUT attachment/$u?dryRun=All 422
  - PUT attachment/other-$u?dryRun=All 404
  - {DELETE attachment/$u: , only: kind}
the life of a attributesclass:
  - POST attributesclass
  - {GET attributesclass/$u?includeObject=None: , headers: *table}
  - {PUT attributesclass/$u?dryRun=All: , only: kind}
  - PUT attributesclass/other-$u?dryRun=All 404
  - {DELETE attributesclass/$u: , only: kind}
the life of a deviceclass:
  - POST deviceclass
  - {GET deviceclass/$u?includeObject=None: , headers: *table}
  - {PUT deviceclass/$u?dryRun=All: , only: kind}
  - PUT deviceclass/other-$u?dryRun=All 404
  - {DELETE deviceclass/$u: , only: kind}
the life of a claim:
  - POST claim
  - {GET claim/x?includeObject=None: , headers: *table}
  - {PUT claim/x?dryRun=All: , only: kind}
  - PUT claim/other-x?dryRun=All 404
  - {DELETE claim/x: , only: kind}
the life of a claimtemplate:
  - POST claimtemplate
  - {GET claimtemplate/x?includeObject=None: , headers: *table}
  - {PUT claimtemplate/x?dryRun=All: , only: kind}
  - PUT claimtemplate/other-x?dryRun=All 404
  - {DELETE claimtemplate/x: , only: kind}
the life of a resourceslice:
  - POST resourceslice
  - {GET resourceslice/$u?includeObject=None: , headers: *table}
  - {PUT resourceslice/$u?dryRun=All: , only: kind}
  - PUT resourceslice/other-$u?dryRun=All 404
  - {DELETE resourceslice/$u: , only: kind}
the life of a csr:
  - {POST csr: {spec.expirationSeconds: 3600}, ignore: spec.username spec.uid spec.groups spec.extra}
  - {GET csr/$u?includeObject=None: , headers: *table, ignore: rows.*.cells.3}
  - {PUT csr/$u?dryRun=All: , only: kind}
  - PUT csr/other-$u?dryRun=All 404
  - {DELETE csr/$u: , only: kind}
the life of a policy:
  - POST policy: {spec.paramKind: {apiVersion: v1, kind: ConfigMap}}
  - {GET policy/$u?includeObject=None: , headers: *table}
  - PUT policy/$u?dryRun=All 422
  - PUT policy/other-$u?dryRun=All 404
  - {DELETE policy/$u: , only: kind}
the life of a policybinding:
  - POST policybinding: {spec.paramRef: {name: a, parameterNotFoundAction: Deny}}
  - {GET policybinding/$u?includeObject=None: , headers: *table}
  - PUT policybinding/$u?dryRun=All 422
  - PUT policybinding/other-$u?dryRun=All 404
  - {DELETE policybinding/$u: , only: kind}
the life of a validatinghook:
  - POST validatinghook
  - {GET validatinghook/$u?includeObject=None: , headers: *table}
  - PUT validatinghook/$u?dryRun=All 422
  - PUT validatinghook/other-$u?dryRun=All 404
  - {DELETE validatinghook/$u: , only: kind}
the life of a mutatinghook:
  - POST mutatinghook
  - {GET mutatinghook/$u?includeObject=None: , headers: *table}
  - PUT mutatinghook/$u?dryRun=All 422
  - PUT mutatinghook/other-$u?dryRun=All 404
  - {DELETE mutatinghook/$u: , only: kind}
the life of a flowschema:
  - POST flowschema
  - {GET flowschema/$u?includeObject=None: , headers: *table, ignore: rows.*.cells.5}
  - {PUT flowschema/$u?dryRun=All: , only: kind}
  - PUT flowschema/other-$u?dryRun=All 404
  - {DELETE flowschema/$u: , only: kind}
the life of a prioritylevel:
  - POST prioritylevel
  - {GET prioritylevel/$u?includeObject=None: , headers: *table}
  - {PUT prioritylevel/$u?dryRun=All: , only: kind}
  - PUT prioritylevel/other-$u?dryRun=All 404
  - {DELETE prioritylevel/$u: , only: kind}
the life of a apiservice:
  - POST apiservice
  - {GET apiservice/v1.$u.example.com?includeObject=None: , headers: *table}
  - PUT apiservice/v1.$u.example.com?dryRun=All 422
  - PUT apiservice/other-v1.$u.example.com?dryRun=All 404
  - {DELETE apiservice/v1.$u.example.com: , only: kind}
