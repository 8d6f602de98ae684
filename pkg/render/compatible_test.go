package render_test

import (
	"reflect"
	"testing"

	"keelson.dev/keelson/assets"
	"keelson.dev/keelson/pkg/config"
)

// Programs may compare these with ==, or use them as keys.
func TestReleasedTypesStayComparable(t *testing.T) {
	for _, released := range []reflect.Type{
		reflect.TypeFor[assets.Values](), reflect.TypeFor[assets.Images](), reflect.TypeFor[config.DNS](), reflect.TypeFor[config.Etcd](),
		reflect.TypeFor[config.ControlPlane](), reflect.TypeFor[config.ClusterAutoscaler](), reflect.TypeFor[config.File](), reflect.TypeFor[config.Images](),
	} {
		if !released.Comparable() {
			t.Errorf("%s can no longer be compared", released)
		}
	}
}
