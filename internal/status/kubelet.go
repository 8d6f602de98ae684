package status

import "keelson.dev/keelson/internal/kubelet"

// KubeletProblem explains a verdict on kubelet settings that failed.
func KubeletProblem(node string, verdict kubelet.Verdict) Problem {
	return Problem{
		Node: node, Component: "kubelet", Log: verdict.Log,
		Message: "the new settings failed, and it has its earlier ones back: " + verdict.Reason,
	}
}

// kubeletWarnings compares a node's kubelet with the cluster's settings, which are empty if they are not known.
func kubeletWarnings(node string, state *kubelet.State, settings string) []Problem {
	var warnings []Problem
	if state != nil && state.Verdict.Failed() {
		warnings = append(warnings, KubeletProblem(node, state.Verdict))
	}
	if state != nil && settings != "" && state.Digest != kubelet.Digest([]byte(settings)) {
		warnings = append(warnings, Problem{Node: node, Component: "kubelet", Message: "its settings differ from the cluster's", Remedy: Reapply})
	}
	return warnings
}
