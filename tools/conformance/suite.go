// Package conformance makes go mod tidy keep what upstream's test suite needs.
package conformance

import _ "k8s.io/kubernetes/test/e2e"
