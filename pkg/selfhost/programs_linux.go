package selfhost

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"runtime"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodeimage"
	"keelson.dev/keelson/internal/version"
	"keelson.dev/keelson/pkg/config"
)

// downloadPatience is for a controller that has only just started, and is not yet behind its Service.
const downloadPatience = time.Minute

// choosePrograms decides where the node image comes from. It leaves no directory if the node has the image already.
func (j *joiner) choosePrograms(ctx context.Context) error {
	info := j.cluster.Info
	j.programs = nodeimage.Programs{Version: info.Keelson}
	if j.claimed && len(standingIn()) == 0 {
		_, noBaton := os.Stat(path.Join(layout.BatonDir(info.Keelson), "baton"))
		if _, found, _ := j.runtime.Image(ctx, j.programs.Image()); found && noBaton == nil {
			return nil
		}
	}
	if info.Keelson == version.Version {
		if local, err := nodeimage.Find(); err == nil && (info.Architecture != runtime.GOARCH || sameSizes(local, info.Programs)) {
			j.programs = local
			return nil
		}
	}
	j.programs.Dir = layout.Downloads
	return nodeimage.Downloadable(info)
}

// sameSizes tells apart two builds that carry one version, at no cost to the usual case.
func sameSizes(local nodeimage.Programs, offered []admission.Program) bool {
	return !slices.ContainsFunc(offered, func(program admission.Program) bool {
		file, err := os.Stat(local.Path(program.Name))
		return err != nil || file.Size() != program.Size
	})
}

// loadImages pulls the role's images along with a worker's, so that no etcd learner waits for a registry.
func (j *joiner) loadImages(ctx context.Context) error {
	if j.programs.Dir == "" {
		return nil
	}
	if j.programs.Dir == layout.Downloads {
		if err := j.download(ctx); err != nil {
			return err
		}
	}
	j.standIn(component.Proxy, j.programs.Path("proxy"))
	if err := nodeimage.InstallBaton(root, j.programs); err != nil {
		return err
	}
	info := j.cluster.Info
	images := slices.DeleteFunc(imagesOf(info, func(name component.Name) bool {
		return name.OnBootPath() && j.willRun(name) || name == config.ComponentKubeProxy || name == config.ComponentFlannel && info.Provider == string(config.Flannel)
	}), version.IsImage)
	_, err := nodeimage.Ensure(ctx, j.runtime, j.programs, images, info.Registry, j.progress.Detail)
	return err
}

func (j *joiner) download(ctx context.Context) error {
	j.progress.Note("downloading the programs of Keelson " + j.cluster.Info.Keelson + " from the cluster")
	began := time.Now()
	return j.await(ctx, 2*apiPace, func() (_ string, err error) {
		services := j.cluster.Client.CoreV1().Services(component.Namespace)
		j.programs, err = nodeimage.Download(ctx, layout.Downloads, j.cluster.Info, func(ctx context.Context, name string) (io.ReadCloser, error) {
			return services.ProxyGet("", admission.ProgramsService, admission.ProgramsPort, admission.ProgramsPath+name, nil).Stream(ctx)
		})
		switch {
		case err == nil:
			return "", nil
		case apierrors.IsForbidden(err) && j.search.Token == nil:
			return "", fmt.Errorf("%w\n  the download needs a token; on a master, get the whole command: bootstrap token create", err)
		case time.Since(began) >= downloadPatience:
			return "", fmt.Errorf("%w\n  API servers must reach the masters at port %d; on a master, run: bootstrap status", err, layout.ControllerPort)
		}
		if cluster, err := j.search.Find(ctx); err == nil {
			j.cluster = cluster
		}
		return "the cluster's programs: " + err.Error(), nil
	})
}

func imagesOf(info admission.Info, wanted func(component.Name) bool) []string {
	var images []string
	for _, name := range slices.Sorted(maps.Keys(info.Images)) {
		if wanted(component.Name(name)) {
			images = append(images, info.Images[name])
		}
	}
	return images
}
