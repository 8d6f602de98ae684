package survey

import (
	"context"
	"time"

	"keelson.dev/keelson/internal/snapshotplan"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/pkg/config"
)

func (s *Surveyor) readSnapshots(ctx context.Context, cfg *config.Cluster) status.SnapshotRecords {
	found := status.SnapshotRecords{Settings: (*snapshotplan.Settings)(cfg.Snapshots), Records: map[string]snapshotplan.Record{}, Now: time.Now()}
	if stored, err := s.configMap(ctx, snapshotplan.ReportName); err == nil {
		for key, text := range stored.Data {
			if record, err := snapshotplan.Decode[snapshotplan.Record](text); err == nil {
				found.Records[key] = record
			}
		}
	}
	return found
}
