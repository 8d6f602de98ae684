package agent

import (
	"context"
	"slices"
	"testing"

	"keelson.dev/keelson/internal/cri"
)

type fakeImages struct {
	ids     map[string]string
	removed []string
}

func (f *fakeImages) Image(_ context.Context, name string) (cri.Image, bool, error) {
	return cri.Image{ID: f.ids[name]}, f.ids[name] != "", nil
}

func (f *fakeImages) Pods(context.Context) ([]cri.Pod, error) {
	return []cri.Pod{{ID: "trial", Containers: []cri.Container{{Image: "1"}}}, {ID: "other", Containers: []cri.Container{{Image: "2"}}}}, nil
}

func (f *fakeImages) RemovePod(ctx context.Context, id string) error { return f.RemoveImage(ctx, id) }

func (f *fakeImages) RemoveImage(_ context.Context, name string) error {
	f.removed = append(f.removed, name)
	return nil
}

func TestOnlyUnsyncedImagesAreDiscarded(t *testing.T) {
	runtime := &fakeImages{ids: map[string]string{"pulled": "1", "renamed": "2", "shared": "3"}}
	record := pulls{Absent: []string{"pulled", "renamed", "shared", "never pulled"}, Present: []string{"2"}}
	if err := record.discard(t.Context(), runtime, []string{"shared"}); err != nil || !slices.Equal(runtime.removed, []string{"trial", "pulled"}) {
		t.Errorf("removed %q: %v", runtime.removed, err)
	}
}
