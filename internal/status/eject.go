package status

// EjectConfigMap, in kube-system, exists while bootstrap eject has begun and not finished.
const EjectConfigMap = "keelson-eject"

// BeingEjected is the reason that a command gives for not changing such a cluster.
const BeingEjected = "the cluster is being ejected, and the nodes that are converted no longer follow it"

// ejecting stands for every other problem, whose remedies would bring back what is being removed.
var ejecting = Problem{
	Message: "bootstrap eject has begun, and the nodes that it has converted are no longer Keelson's to judge",
	Remedy:  "bootstrap eject --yes",
}
