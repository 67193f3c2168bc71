"""Upstream's releases and their feature gates, and which of the gates wherry can switch."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import msgspec

from wherry.frozen import Frozen

_TABLE = msgspec.json.decode((Path(__file__).parent / "types" / "gates.json").read_bytes())
RELEASES: Mapping[int, str] = {int(release.split(".")[1]): release for release in _TABLE["releases"]}
"""The patch release that each minor version follows, oldest first."""

# wherry honours these in both positions, in every release that does not lock them.
_BOTH_WAYS = """AuthorizePodWebsocketUpgradeCreatePermission CRDObservedGenerationTracking CSIServiceAccountTokenSecrets
    ClearingNominatedNodeNameAfterBinding ComponentFlagz ComponentStatusz ConstrainedImpersonation ContainerRestartRules
    DeploymentReplicaSetTerminatingReplicas EnvFiles HPAConfigurableTolerance HostnameOverride ImageVolume
    InPlacePodLevelResourcesVerticalScaling KubeletEnsureSecretPulledImages KubeletPSI MutableCSINodeAllocatableCount
    MutablePodResourcesForSuspendedJobs MutableSchedulingDirectivesForSuspendedJobs NodeDeclaredFeatures
    NominatedNodeNameForExpectation PodTopologyLabelsAdmission
    RelaxedServiceNameValidation ResourceHealthStatus RestartAllContainersOnContainerExits StrictIPCIDRValidation
    StructuredAuthenticationConfigurationJWKSMetrics"""
# These can be turned off, but not on before their time: earlier releases lack their roles or their stable API.
_ONLY_OFF = """DRAAdminAccess DRAConsumableCapacity DRADeviceBindingConditions DRADeviceTaints DRAExtendedResource
    DRAPartitionableDevices DRAPrioritizedList DRAResourceClaimDeviceStatus DRAResourceClaimGranularStatusAuthorization
    InPlacePodVerticalScalingInitContainers JobManagedBy MatchLabelKeysInPodTopologySpread MutatingAdmissionPolicy
    PodLevelResources PodObservedGenerationTracking ResourceHealthStatusMessage SELinuxChangePolicy
    ServiceCIDRStatusFieldWiping SupplementalGroupsPolicy UserNamespacesSupport WatchList"""
# These choose between ways of working inside upstream's programs, which give the same answers.
_INTERNAL = """APIServingWithRoutine ConcurrentWatchObjectDecode ContextualLogging DeclarativeValidation
    DeclarativeValidationBeta DeclarativeValidationTakeover DetectCacheInconsistency EventedPLEG ListFromCacheSnapshot
    OpportunisticBatching PLEGOnDemandRelist SchedulerAsyncAPICalls SchedulerAsyncPreemption SchedulerPopFromBackoffQ
    SeparateCacheWatchRPC SizeBasedListCostEstimate StaleControllerConsistencyDaemonSet StaleControllerConsistencyJob
    StaleControllerConsistencyReplicaSet StaleControllerConsistencyStatefulSet StorageNamespaceIndex
    ExtendWebSocketsToKubelet UnknownVersionInteroperabilityProxy WatchCacheInitializationPostStartHook"""
CAN_TURN_ON = frozenset(f"{_BOTH_WAYS} {_INTERNAL}".split())
CAN_TURN_OFF = CAN_TURN_ON | frozenset(_ONLY_OFF.split())


class Gate(Frozen):
    """A feature gate in one release."""

    stage: str  # Alpha, Beta, GA or Deprecated.
    default: bool
    is_locked: bool


@cache
def gates_of(minor: int) -> Mapping[str, Gate]:
    """Return the gates that a release has, by name."""
    column = list(RELEASES).index(minor)
    states = {name: row[column].split() for name, row in _TABLE["gates"].items()}
    return {name: Gate(words[0], "on" in words, "locked" in words) for name, words in states.items() if words}


@cache
def defaults_of(minor: int) -> Mapping[str, bool]:
    """Return whether each gate of any release is on. One yet to come is off, and a deleted one stays as it was."""
    defaults = dict.fromkeys(_TABLE["gates"], False)
    for column, each in enumerate(RELEASES):
        if each <= minor:
            defaults |= {name: " on" in row[column] for name, row in _TABLE["gates"].items() if row[column]}
    return defaults
