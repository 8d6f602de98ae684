package credentials

import (
	"os"

	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/layout"
)

// kubeletMarker names the client certificate that Keelson put in the place of one that the kubelet may have loaded.
// It lies under /run because a boot restarts the kubelet too.
const kubeletMarker = layout.Run + "/kubelet.renewed"

// RestartKubeletBy calls restart if the kubelet has yet to read its client certificate, which it does only as it starts.
func RestartKubeletBy(root layout.Root, restart func() error) error {
	marked, err := os.ReadFile(root.Path(kubeletMarker))
	if err != nil {
		return nil
	}
	// The marker is written before the link, and under the lock.
	unlock, err := lock(root)
	if err != nil {
		return err
	}
	current, _ := os.Readlink(root.Path(KubeletClient))
	unlock()
	// Any other certificate is one that the kubelet has obtained itself.
	if current == string(marked) {
		if err := restart(); err != nil {
			return err
		}
	}
	if now, _ := os.ReadFile(root.Path(kubeletMarker)); string(now) != string(marked) {
		return nil
	}
	return durable.Remove(root.Path(kubeletMarker))
}
