package change

import (
	"errors"
	"io"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/placement"
	"keelson.dev/keelson/internal/progress"
	"keelson.dev/keelson/pkg/render"
)

func TestFailedDeletionComesAfterStoring(t *testing.T) {
	api := fake.NewClientset()
	c := &Client{client: api, progress: progress.New(io.Discard)}
	p := &Plan{unused: []file{{"Secret", "old"}}}
	must(t, c.Apply(t.Context(), p)) // it is gone already

	api.PrependReactor("delete", "secrets", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewBadRequest("not today")
	})
	err := c.Apply(t.Context(), p)
	if !errors.Is(err, ErrStored) {
		t.Fatalf("%v does not say that the configuration is stored", err)
	}
	expect(t, err, "delete Secret kube-system/old: not today")
}

func TestTheRequestForAShapeIsWithdrawnByALaterApply(t *testing.T) {
	api := fake.NewClientset(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Namespace: component.Namespace, Name: render.ConfigMapName, Annotations: map[string]string{placement.Annotation: "{}"},
	}})
	refuses := true
	api.PrependReactor("patch", "configmaps", func(clienttesting.Action) (bool, runtime.Object, error) {
		if refuses {
			return true, nil, apierrors.NewBadRequest("not today")
		}
		return false, nil, nil
	})
	c := &Client{client: api, progress: progress.New(io.Discard)}
	p := &Plan{move: move{unfinished: true}}
	if err := c.Apply(t.Context(), p); !errors.Is(err, ErrStored) {
		t.Fatalf("%v does not say that the configuration is stored", err)
	}

	refuses = false
	must(t, c.Apply(t.Context(), p))
	stored, err := c.configMap(t.Context(), render.ConfigMapName)
	must(t, err)
	if len(stored.Annotations) > 0 {
		t.Errorf("the request is still there: %v", stored.Annotations)
	}
}
