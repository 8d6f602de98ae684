package controller

import (
	"reflect"
	"testing"
)

func TestTheUsersOwnAnnotationOutlastsADemotion(t *testing.T) {
	users, ours := map[string]string{noScaleDown: "true"}, map[string]string{noScaleDown: "true", ownNoScaleDown: "true"}
	set, cleared := annotationChanges{noScaleDown: new("true"), ownNoScaleDown: new("true")}, annotationChanges{noScaleDown: nil, ownNoScaleDown: nil}
	for _, c := range []struct {
		has     map[string]string
		protect bool
		want    annotationChanges
	}{{nil, true, set}, {nil, false, nil}, {users, true, nil}, {users, false, nil}, {ours, true, nil}, {ours, false, cleared}} {
		if got := scaleDownChanges(c.has, c.protect); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%+v: %v", c, got)
		}
	}
}

func TestAPatchRemovesAnAnnotationWithNull(t *testing.T) {
	const want = `{"metadata":{"annotations":{"a":"true","b":null},"uid":"u1"}}`
	if got := string(annotate("u1", annotationChanges{"a": new("true"), "b": nil})); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
