package supervisor

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"
)

// copyPatience is how long a defragmentation may go without writing before it counts as a hang.
// etcd writes the copy in batches of 10,000 keys.
const copyPatience = 5 * time.Minute

var errDefragmenting = errors.New("it is being defragmented")

// defragmenting goes by the copy that etcd makes, since the member answers no request until that is finished.
// etcd deletes an abandoned copy when it starts.
func (m member) defragmenting(context.Context) error {
	copies, _ := filepath.Glob(m.root.Path(m.Data, "member", "snap", "db.tmp.*"))
	for _, file := range copies {
		if info, err := os.Stat(file); err == nil && time.Since(info.ModTime()) < copyPatience {
			return errDefragmenting
		}
	}
	return nil
}
