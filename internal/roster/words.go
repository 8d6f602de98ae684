package roster

import corev1 "k8s.io/api/core/v1"

// Roles returns every role that a server can have.
func Roles() []Role { return []Role{ControlPlane, APIServer, Etcd} }

// Word returns the role as the command line, tokens and the configuration spell it.
func (r Role) Word() string {
	if r == APIServer {
		return "api"
	}
	return string(r)
}

// ParseRole accepts a role's word, or its name in the label.
func ParseRole(text string) (Role, bool) {
	for _, role := range Roles() {
		if text == role.Word() || text == string(role) {
			return role, true
		}
	}
	return "", false
}

// IsMasterTaint reports whether this is the taint that keeps workloads off a master. Another effect is the user's own.
func IsMasterTaint(taint corev1.Taint) bool {
	return taint.Key == ControlPlane.Label() && taint.Effect == corev1.TaintEffectNoSchedule
}
