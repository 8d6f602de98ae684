package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/imagearchive"
	"keelson.dev/keelson/internal/imagecopy"
	"keelson.dev/keelson/internal/imageset"
	"keelson.dev/keelson/internal/progress"
	"keelson.dev/keelson/internal/shell"
)

// copiedImage is one image in the JSON of save and push.
type copiedImage struct {
	imageset.Image
	Digest string `json:"digest"`
}

func copied(name string, entry imagearchive.Entry) copiedImage {
	return copiedImage{imageset.Image{Name: name, Upstream: entry.Upstream}, entry.Root.Digest.String()}
}

// savedImages is the JSON of `bootstrap images save`.
type savedImages struct {
	File          string        `json:"file"`
	Size          int64         `json:"size"`
	Architectures []string      `json:"architectures"`
	Images        []copiedImage `json:"images"`
}

func imagesSaveCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "save FILE [--config FILE|-]",
		Short: "Fetch a cluster's images into one file",
		Long: `Fetch a cluster's images into one file.

The file is for bootstrap images load, or push --archive. The images come from where they are
published, and are saved under the names that the cluster asks for. It needs no container runtime.`,
		Args: cobra.ExactArgs(1),
	}
	choice, access, output := imageChoiceFlags(command), registryAccessFlags(command, "--from"), outputFlag(command)
	readArchitectures := architectureFlag(command, []string{"amd64"}, "the nodes' `architectures`")
	from := command.Flags().String("from", "", "fetch them from this `registry`, a mirror, instead")
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		saved, source := savedImages{File: args[0]}, mirror{}
		if saved.File == "" || saved.File == "-" {
			return usagef("give the name of a file to write")
		}
		if saved.Architectures, err = readArchitectures(); err != nil {
			return err
		}
		if command.Flags().Changed("from") {
			if source, err = parseMirror(*from); err != nil {
				return fmt.Errorf("--from: %w", err)
			}
		} else if access.credentials != "" {
			return usagef("--credentials needs --from; for the registries where the images are published, run docker login")
		}
		cfg, err := choice.config(command)
		if err != nil {
			return err
		}
		images, err := choice.images(command, cfg)
		if err != nil {
			return err
		}
		client, err := access.connect(cfg, source)
		if err != nil {
			return err
		}
		if _, err := os.Lstat(saved.File); err == nil {
			return fmt.Errorf("%s exists, and save replaces no file\n  remove it, or give another name", saved.File)
		}
		var entries []imagearchive.Entry
		display := progress.New(command.ErrOrStderr())
		if err := access.runSteps(command.Context(), display, step{"Find the images", func(ctx context.Context) (err error) {
			entries, err = client.Find(ctx, images, source.name, saved.Architectures)
			return err
		}}, step{"Write " + saved.File, func(context.Context) (err error) {
			saved.Size, err = imagecopy.Save(saved.File, entries, func(entry imagearchive.Entry) { display.Detail(entry.Upstream) })
			return err
		}}); err != nil {
			return err
		}
		for _, entry := range entries {
			saved.Images = append(saved.Images, copied(entry.Name, entry))
		}
		if output.isJSON() {
			return printJSON(command.OutOrStdout(), saved)
		}
		_, err = fmt.Fprintf(command.OutOrStdout(), "%s holds %d images for %s, in %.0f MiB.\n  on each node, run: bootstrap images load %s\n",
			saved.File, len(entries), strings.Join(saved.Architectures, " and "), float64(saved.Size)/(1<<20), shell.Quote(filepath.Base(saved.File)))
		return err
	}
	return command
}
