package change

import (
	"errors"
	"io"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"keelson.dev/keelson/internal/progress"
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
