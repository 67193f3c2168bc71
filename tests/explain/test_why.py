"""Each test breaks something in a real cluster, and expects `why` to end at that very thing."""

import pytest

from tests.builders import (
    claim,
    config_map,
    definition,
    deployment,
    mounting,
    namespace,
    node,
    owner,
    pod,
    pod_spec,
    resource,
    service,
    widget,
)
from wherry import ApiError, AsyncCluster
from wherry.explain.why import unhealthy

HOST = "kubernetes.io/hostname"
SMALL_DISK = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/data"}}


def app(**container):
    return {"containers": [{"name": "app", "image": "app:1", **container}]}


def variable(**source):
    return app(env=[{"name": "URL", "valueFrom": source}])


def near(side, label):
    term = {"labelSelector": {"matchLabels": {"app": label}}, "topologyKey": HOST}
    return {"affinity": {side: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}


def web(replicas=1, image="app:1", **spec):
    return deployment("web", replicas, image, pod=spec)


def job(image="app:1", **spec):
    return resource(
        "batch/v1", "Job", "web", spec={"template": {"spec": pod_spec(image, restartPolicy="Never")}, **spec}
    )


def cron_job(schedule="* * * * *", image="app:1", **spec):
    template = {"spec": job(image, backoffLimit=0)["spec"]}
    return resource("batch/v1", "CronJob", "web", spec={"schedule": schedule, "jobTemplate": template, **spec})


def daemon_set(**spec):
    made = deployment("web", kind="DaemonSet", pod=spec)
    del made["spec"]["replicas"]
    return made


def quota(**hard):
    return resource("v1", "ResourceQuota", "team", spec={"hard": hard})


def storage_class(provisioner, **members):
    return resource("storage.k8s.io/v1", "StorageClass", "fast", provisioner=provisioner, **members)


def ingress(name="web", port=80, **spec):
    backend = {"service": {"name": name, "port": {"number": port}}}
    return resource("networking.k8s.io/v1", "Ingress", "web", spec={"defaultBackend": backend, **spec})


def budget(**spec):
    return resource(
        "policy/v1", "PodDisruptionBudget", "web", spec={"selector": {"matchLabels": {"app": "web"}}, **spec}
    )


def autoscaler(**spec):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    return resource(
        "autoscaling/v2", "HorizontalPodAutoscaler", "web", spec={"scaleTargetRef": target, "maxReplicas": 3, **spec}
    )


WEBHOOK = resource(
    "admissionregistration.k8s.io/v1",
    "ValidatingWebhookConfiguration",
    "guard",
    webhooks=[
        {
            "name": "guard.example.com",
            "clientConfig": {"service": {"namespace": "default", "name": "guard"}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }
    ],
)
LIMITS = resource("v1", "LimitRange", "small", spec={"limits": [{"type": "Container", "max": {"cpu": "1"}}]})
RESTRICTED = resource("v1", "Namespace", "default", {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}})
ZONED = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "zone", "operator": "In", "values": ["mars"]}]}]}
SPREAD = {
    "maxSkew": 1,
    "topologyKey": HOST,
    "whenUnsatisfiable": "DoNotSchedule",
    "labelSelector": {"matchLabels": {"app": "web"}},
}
SEALED = resource("networking.k8s.io/v1", "NetworkPolicy", "sealed", spec={"podSelector": {}})
QUEUE = {"type": "External", "external": {"metric": {"name": "queue"}, "target": {"type": "Value", "value": "1"}}}
API = {"group": "example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}


def only_from(peer, **rule):
    spec = {"podSelector": {}, "ingress": [{"from": [peer], **rule}]}
    return resource("networking.k8s.io/v1", "NetworkPolicy", "guard", spec=spec)


# What is applied, of which the last is asked about; the root cause's kind and reason; and words of its text.
FAILURES = {
    "too much cpu": ([web(cpu="100")], "Pod Unschedulable", "node-2: insufficient cpu: the pod requests 100"),
    "nodes already full": ([web(4, cpu="20")], "Pod Unschedulable", "12 of 32 is free"),
    "no gpu": (
        [web(**app(resources={"limits": {"a.io/gpu": 1}}))],
        "Pod Unschedulable",
        "a.io/gpu: the pod requests 1, and it has none",
    ),
    "node selector": ([web(nodeSelector={"disk": "ssd"})], "Pod Unschedulable", "nodeSelector wants disk=ssd"),
    "node affinity": (
        [web(affinity={"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": ZONED}})],
        "Pod Unschedulable",
        "zone In (mars)",
    ),
    "pod affinity": ([web(**near("podAffinity", "cache"))], "Pod Unschedulable", "needs a pod with app=cache"),
    "anti-affinity": (
        [web(4, **near("podAntiAffinity", "web"))],
        "Pod Unschedulable",
        "anti-affinity keeps it from pod default/web-",
    ),
    "spread": (
        [node("node-3", unschedulable=True), web(3, topologySpreadConstraints=[SPREAD])],
        "Pod Unschedulable",
        "would pass maxSkew 1",
    ),
    "host port": (
        [web(4, **app(ports=[{"containerPort": 80, "hostPort": 80}]))],
        "Pod Unschedulable",
        "host port 80/TCP is taken by pod default/web-",
    ),
    "gate": ([web(schedulingGates=[{"name": "a.io/wait"}])], "Pod SchedulingGated", "a.io/wait"),
    "other scheduler": ([web(schedulerName="mine")], "Pod UnknownScheduler", "scheduler mine"),
    "no such node": ([pod("web", nodeName="node-9")], "Node NotFound", "node-9 does not exist"),
    "no config map": (
        [config_map("settings"), web(**app(envFrom=[{"configMapRef": {"name": "setings"}}]))],
        "ConfigMap NotFound",
        "Did you mean settings?",
    ),
    "no config key": (
        [config_map("db", {"url": "x"}), web(**variable(configMapKeyRef={"name": "db", "key": "urls"}))],
        "ConfigMap MissingKey",
        'has no key "urls"',
    ),
    "no secret": (
        [web(volumes=[{"name": "tls", "secret": {"secretName": "tls"}}])],
        "Secret NotFound",
        "needed for volume tls",
    ),
    "no secret key": (
        [
            resource("v1", "Secret", "db", stringData={"a": "x"}),
            web(**variable(secretKeyRef={"name": "db", "key": "b"})),
        ],
        "Secret MissingKey",
        "Its keys: a.",
    ),
    "no account": ([web(serviceAccountName="robot")], "ServiceAccount NotFound", "default/robot"),
    "no priority class": ([web(priorityClassName="top")], "PriorityClass NotFound", "top"),
    "no claim": ([web(volumes=mounting("data"))], "PersistentVolumeClaim NotFound", "default/data"),
    "no storage class": (
        [claim("data", storageClassName="fast"), web(volumes=mounting("data"))],
        "StorageClass NotFound",
        "fast",
    ),
    "no provisioner": (
        [storage_class("a.io/disk"), claim("data", storageClassName="fast")],
        "PersistentVolumeClaim NotProvisioned",
        "a.io/disk",
    ),
    "small volume": (
        [resource("v1", "PersistentVolume", "disk", spec=SMALL_DISK), claim("data", "5Gi", storageClassName="")],
        "PersistentVolumeClaim NoVolume",
        "too small: 1Gi, not 5Gi",
    ),
    "far volume": (
        [
            resource("v1", "PersistentVolume", "disk", spec=SMALL_DISK | {"nodeAffinity": {"required": ZONED}}),
            claim("data", storageClassName=""),
            web(volumes=mounting("data")),
        ],
        "Pod Unschedulable",
        "its volume disk",
    ),
    "claim behind its pod": (
        [
            storage_class("a.io/disk", volumeBindingMode="WaitForFirstConsumer"),
            web(cpu="100", volumes=mounting("data")),
            claim("data", storageClassName="fast"),
        ],
        "Pod Unschedulable",
        "insufficient cpu",
    ),
    "quota": ([quota(pods="1"), web(2)], "ResourceQuota QuotaExceeded", "limited: pods=1"),
    "quota wants requests": ([quota(cpu="1"), web()], "ResourceQuota QuotaNeedsResources", "must specify cpu"),
    "quota behind a job": ([quota(pods="0"), job()], "ResourceQuota QuotaExceeded", "default/team"),
    "quota behind a stateful set": (
        [quota(pods="1"), deployment("web", 2, kind="StatefulSet")],
        "ResourceQuota QuotaExceeded",
        "default/team",
    ),
    "quota used up": ([web(), quota(pods="1")], "ResourceQuota QuotaUsedUp", "pods 1 of 1"),
    "limit range": (
        [LIMITS, web(**app(resources={"limits": {"cpu": "2"}}))],
        "LimitRange LimitRange",
        "default/small refuses it: maximum cpu",
    ),
    "pod security": ([RESTRICTED, web()], "Namespace PodSecurity", "runAsNonRoot"),
    "webhook without a server": ([WEBHOOK, web()], "Service NotFound", "delete ValidatingWebhookConfiguration guard"),
    "crash": ([web(image="crash")], "Pod CrashLoopBackOff", "exit code 3"),
    "exits at once": ([web(image="brief")], "Pod CrashLoopBackOff", "make it a Job"),
    "out of memory": (
        [web(**app(image="greedy", resources={"limits": {"memory": "64Mi"}}))],
        "Pod OOMKilled",
        "memory limit of 64Mi",
    ),
    "readiness probe": (
        [web(**app(image="unready", readinessProbe={"httpGet": {"path": "/up", "port": 81}}))],
        "Pod ReadinessProbeFailed",
        "GET /up on port 81",
    ),
    "readiness gate": ([web(readinessGates=[{"conditionType": "a.io/lb"}])], "Pod ReadinessGate", "a.io/lb"),
    "init crash": (
        [web(initContainers=[{"name": "migrate", "image": "crash"}])],
        "Pod CrashLoopBackOff",
        "init container migrate",
    ),
    "init hangs": (
        [web(initContainers=[{"name": "migrate", "image": "unready"}])],
        "Pod Initializing",
        "waits for init container migrate",
    ),
    "paused": ([deployment("web", paused=True)], "Deployment Paused", "kubectl rollout resume"),
    "stateful set order": (
        [deployment("web", 3, "crash", kind="StatefulSet")],
        "Pod CrashLoopBackOff",
        "web-1, web-2 must wait for web-0",
    ),
    "daemon set without nodes": (
        [daemon_set(nodeSelector={"gpu": "yes"})],
        "DaemonSet NoNodes",
        "node-3: the pod's nodeSelector wants gpu=yes",
    ),
    "failed job": ([job("crash", backoffLimit=1)], "Pod ContainerFailed", "BackoffLimitExceeded"),
    "late job": ([job("unready", activeDeadlineSeconds=5)], "Job DeadlineExceeded", "activeDeadlineSeconds from 5"),
    "suspended job": ([job(suspend=True)], "Job Suspended", '"suspend":false'),
    "suspended cron job": ([cron_job(suspend=True)], "CronJob Suspended", '"suspend":false'),
    "failing cron job": ([cron_job(image="crash")], "Pod ContainerFailed", "its Jobs do not succeed"),
    "overrunning cron job": (
        [cron_job(image="endless", concurrencyPolicy="Forbid")],
        "CronJob JobAlreadyActive",
        "Forbid",
    ),
    "impossible date": ([cron_job("0 0 30 2 *")], "CronJob BadSchedule", "never runs"),
    "selector": ([web(), service("wbe")], "Service SelectorMatchesNothing", "comes near, with app=web"),
    "scaled to zero": ([web(0), service("web")], "Service NoEndpoints", "Deployment default/web would match"),
    "named port": (
        [web(), service("web", ports=[{"port": 80, "targetPort": "http"}])],
        "Service PortMismatch",
        "targetPort http",
    ),
    "numbered port": (
        [web(**app(ports=[{"containerPort": 8080}])), service("web")],
        "Service PortMismatch",
        "Their ports: 8080/TCP",
    ),
    "unready endpoints": ([web(image="crash"), service("web")], "Pod CrashLoopBackOff", "none is ready"),
    "no selector": ([service("web", selector={})], "Service NoSelector", "no endpoints"),
    "network policy": ([web(), SEALED, service("web")], "Service NetworkPolicy", "sealed"),
    "ingress kept out": (
        [web(), service("web"), only_from({"podSelector": {}}), ingress()],
        "Service NetworkPolicy",
        "ipBlock 10.95.0.1/32",
    ),
    "ingress on a closed port": (
        [web(), service("web"), only_from({"ipBlock": {"cidr": "10.95.0.1/32"}}, ports=[{"port": 9}]), ingress()],
        "Service NetworkPolicy",
        "closes to the Ingress controller",
    ),
    "ingress without service": ([ingress()], "Service NotFound", "default/web"),
    "ingress port": ([web(), service("web"), ingress(port=81)], "Service PortMismatch", "has no port 81"),
    "ingress certificate": (
        [web(), service("web"), ingress(tls=[{"secretName": "tls"}])],
        "Secret NotFound",
        "default/tls",
    ),
    "tight budget": ([web(2), budget(minAvailable=2)], "PodDisruptionBudget NoDisruptionsAllowed", "minAvailable 2"),
    "budget of nothing": ([budget(minAvailable=1)], "PodDisruptionBudget SelectorMatchesNothing", "app=web"),
    "autoscaler without target": ([autoscaler()], "Deployment NotFound", "scaleTargetRef"),
    "autoscaler without requests": ([web(), autoscaler()], "Deployment MissingRequest", "no cpu request"),
    "autoscaler without metrics": (
        [web(), autoscaler(metrics=[QUEUE])],
        "APIService NotFound",
        "external.metrics.k8s.io",
    ),
    "api service": (
        [
            resource(
                "apiregistration.k8s.io/v1",
                "APIService",
                "v1.example.com",
                spec=API | {"service": {"namespace": "default", "name": "api"}},
            )
        ],
        "Service NotFound",
        "is unavailable",
    ),
    "cordon": ([node("node-1", unschedulable=True)], "Node Cordoned", "kubectl uncordon node-1"),
}


@pytest.fixture(autouse=True)
def programs(cluster):
    async def crash(container):
        container.log("cannot reach the database")
        return 3

    async def greedy(container):
        container.exit(137, "OOMKilled")

    async def brief(container):
        return 0

    async def unready(container):
        await container.sleep(10**6)

    async def endless(container):
        container.ready()
        await container.sleep(10**6)

    for program in (crash, greedy, brief, unready, endless):
        cluster.simulate(image=program.__name__)(program)


def why(cluster, kind, name="web", *place):
    """The kind and reason of the first root cause, and the whole text."""
    cluster.settle()
    found = cluster.why(kind, name, *place)
    assert not found.healthy
    assert all(root.remedy for root in found.root_causes)
    return f"{found.root_causes[0].subject.kind} {found.root_causes[0].reason}", str(found)


@pytest.mark.parametrize("failure", FAILURES)
def test_the_root_cause_is_named(cluster, failure):
    manifests, cause, words = FAILURES[failure]
    for manifest in manifests:
        cluster.apply(manifest)
    cluster.advance(seconds=130 if "cron" in failure else 16)

    root, text = why(cluster, manifests[-1]["kind"], manifests[-1]["metadata"]["name"])

    assert root == cause
    assert words in text


def test_what_is_well_is_called_healthy(cluster):
    others = [deployment("db", kind="StatefulSet"), daemon_set(), job(), cron_job(), config_map("web"), node("node-1")]
    manifests = [web(2), service("web"), ingress(), budget(maxUnavailable=1), quota(pods="50"), pod("one"), *others]
    manifests[7]["spec"]["selector"]["matchLabels"]["app"] = "agent"  # The template's labels are the same dict.
    cluster.apply(manifests)
    cluster.advance(seconds=70)

    for manifest in manifests:
        found = cluster.why(manifest["kind"], manifest["metadata"]["name"])
        assert " is healthy: " in str(found)
        assert found.healthy
        assert not found.root_causes


def test_each_node_gives_its_own_reason(cluster):
    tainted = node("node-1", taints=[{"key": "team", "value": "db", "effect": "NoSchedule"}])
    cluster.apply([tainted, node("node-2", unschedulable=True)])
    cluster.add_node("tiny", cpu=1)
    cluster.node("node-3").stop()
    cluster.advance(minutes=1)
    cluster.apply(pod("web", cpu="2"))

    assert why(cluster, "pod")[1].splitlines()[1:5] == [
        "  node-1: the pod does not tolerate its taint team=db:NoSchedule.",
        "  node-2: it is cordoned (unschedulable).",
        "  node-3: it is not ready.",
        "  tiny: insufficient cpu: the pod requests 2, and 1 of 1 is free.",
    ]


def test_many_nodes_and_pods_that_are_alike_are_told_once(cluster):
    for _ in range(20):
        cluster.add_node()
    cluster.apply(web(30, cpu="100"))

    _, text = why(cluster, "deployment")

    assert text.count("insufficient cpu") == 1
    assert "Likewise 22 other nodes" in text
    assert "and 25 more" in text


def test_a_stuck_rollout_is_traced_to_its_new_pods(cluster):
    cluster.apply(deployment("web", 2, progressDeadlineSeconds=20))
    cluster.settle()
    cluster.apply(deployment("web", 2, "crash", progressDeadlineSeconds=20))
    cluster.advance(seconds=30)

    root, text = why(cluster, "deployment")

    assert root == "Pod CrashLoopBackOff"
    assert "stuck in its rollout (ProgressDeadlineExceeded)" in text
    assert "kubectl rollout undo" in text


def test_a_lost_node_explains_its_pods_also_once_they_are_evicted(cluster):
    cluster.apply(deployment("web", kind="StatefulSet"))
    cluster.settle()
    cluster.node(cluster.get("pod", "web-0")["spec"]["nodeName"]).stop()

    cluster.advance(minutes=1)
    root, text = why(cluster, "pod", "web-0")
    assert root == "Node NodeLost"
    assert "It belongs to StatefulSet default/web." in text

    cluster.advance(minutes=6)
    root, text = why(cluster, "statefulset")
    assert root == "Node NodeLost"
    assert "Terminating" in text


def test_a_namespace_is_held_by_the_finalizer_of_something_in_it(cluster):
    cluster.apply([namespace("shop"), definition(), widget("w", namespace="shop", finalizers=["example.com/keep"])])
    cluster.delete("namespace", "shop")

    root, text = why(cluster, "namespace", "shop")

    assert root == "Widget Finalizer"
    assert "Widget shop/w has been Terminating for 0 seconds, held by the finalizer example.com/keep" in text


def test_a_deleted_claim_is_held_by_the_pod_that_uses_it(cluster):
    volume = resource("v1", "PersistentVolume", "disk", spec=SMALL_DISK)
    cluster.apply([volume, claim("data", storageClassName=""), pod("web", volumes=mounting("data"))])
    cluster.settle()
    cluster.delete("pvc", "data")

    root, text = why(cluster, "pvc", "data")

    assert root == "PersistentVolumeClaim InUse"
    assert "still used by Pod default/web" in text


def test_a_function_that_refuses_pods_is_quoted(cluster):
    cluster.validate("pods")(lambda pod: "images must be signed")
    cluster.apply(web())

    assert "images must be signed" in why(cluster, "deployment")[1]


@pytest.fixture
def widgets(cluster):
    manifest = definition()
    manifest["spec"]["versions"][0]["schema"] = {
        "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    }
    cluster.apply(manifest)


def test_a_custom_resource_is_judged_by_its_conditions_and_children(cluster, widgets):
    made = cluster.create(widget("web"))
    assert "check that one runs" in str(cluster.why("widget", "web"))

    unready = {"type": "Ready", "status": "False", "reason": "NoLicence", "message": "\x1b[2Jbuy\none"}
    cluster.patch(
        "widget", "web", {"status": {"conditions": [unready, "odd", {"type": "Degraded", "status": "False"}]}}
    )
    root, text = why(cluster, "widget")
    assert root == "Widget NoLicence"
    assert text.startswith("Widget default/web reports Ready=False: NoLicence: buy one.\n  What to do")

    child = web(cpu="100")
    child["metadata"]["ownerReferences"] = [owner(made)]
    cluster.apply(child)
    assert why(cluster, "widget")[0] == "Pod Unschedulable"


def test_a_custom_resource_without_a_status_is_judged_by_its_events(cluster, widgets):
    about = owner(cluster.create(widget("web")), namespace="default")
    cluster.apply(resource("v1", "Event", "e", involvedObject=about, type="Warning", reason="Oops", message="no disk"))

    assert "Event Oops: no disk" in why(cluster, "widget")[1]


def reported(cluster, status, event=None, **container):
    """A pod as a real node would report it."""
    cluster.node("node-1").stop()
    made = cluster.create(pod("web", nodeName="node-1", **app(**container)))
    cluster.patch("pod", "web", {"status": status}, subresource="status")
    if event:
        about = owner(made, namespace="default", fieldPath="spec.containers{app}")
        cluster.apply(resource("v1", "Event", "e", involvedObject=about, type="Warning", **event))
    return why(cluster, "pod")


def waiting(reason, message="", **more):
    state = {"waiting": {"reason": reason, "message": message}}
    return {"containerStatuses": [{"name": "app", "image": "app:1", "state": state, **more}]}


@pytest.mark.parametrize(
    ("message", "remedy"),
    [("app:1: not found", "name and tag"), ("401 Unauthorized", "imagePullSecret"), ("no such host", "can reach it")],
)
def test_a_failed_pull_gets_the_remedy_for_the_registrys_answer(cluster, message, remedy):
    root, text = reported(cluster, waiting("ImagePullBackOff", message))

    assert root == "Pod ImagePullBackOff"
    assert "the image app:1" in text
    assert remedy in text


def test_a_crash_loop_is_laid_to_the_liveness_probe_that_causes_it(cluster):
    status = waiting("CrashLoopBackOff", restartCount=3, lastState={"terminated": {"exitCode": 137, "reason": "Error"}})
    event = {"reason": "Unhealthy", "message": "Liveness probe failed: connection refused"}

    root, text = reported(cluster, status, event, livenessProbe={"tcpSocket": {"port": 81}})

    assert root == "Pod LivenessProbeFailed"
    assert "(port 81)" in text


def test_an_evicted_pod_says_what_its_node_lacked(cluster):
    root, text = reported(cluster, {"phase": "Failed", "reason": "Evicted", "message": "The node was low on memory"})

    assert root == "Pod Evicted"
    assert "low on memory" in text


def test_a_misspelt_name_suggests_the_right_one(cluster):
    cluster.apply(deployment("website"))

    with pytest.raises(ApiError, match=r"not found. Did you mean website\?"):
        cluster.why("deployment", "websit")


async def test_the_survey_names_each_unhealthy_thing_once_by_its_top_owner():
    async with AsyncCluster(virtual_time=True) as cluster:
        await cluster.apply([web(3, cpu="100"), deployment("well"), service("well"), service("stray")])
        await cluster.settle()

        found = await unhealthy(cluster._plane.client, cluster.now)

    assert [str(each.subject) for each in found] == ["Deployment default/web", "Service default/stray"]
