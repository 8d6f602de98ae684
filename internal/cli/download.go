package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/token"
)

// downloadFlags adds the flags that say where user data gets Keelson from, and returns the way to read them.
func downloadFlags(command *cobra.Command) func(cloudInit bool) (token.Download, error) {
	flags := command.Flags()
	address := flags.String("download", "", "have the user data fetch bootstrap, or a .tar.gz with it, from this https://, s3:// or gs:// `address`")
	endpoint := flags.String("download-endpoint", "", "the `URL` of the server that has the s3:// or gs:// address")
	sum := flags.String("sha256", "", "the download's `checksum` (default: that of this program)")
	file := flags.String("sha256-of", "", "take the checksum from this local `file`")
	command.MarkFlagsMutuallyExclusive("sha256", "sha256-of")
	return func(cloudInit bool) (none token.Download, _ error) {
		for _, name := range []string{"download", "download-endpoint", "sha256", "sha256-of"} {
			switch {
			case !flags.Changed(name):
			case flags.Lookup(name).Value.String() == "":
				return none, usagef("--%s is empty", name)
			case !cloudInit:
				return none, usagef("--%s needs --cloud-init", name)
			case *address == "":
				return none, usagef("--%s needs --download", name)
			}
		}
		if *address == "" {
			return none, nil
		}
		download, err := token.ParseDownload(*address, *endpoint)
		if err != nil {
			return none, usagef("--download: %w", err)
		}
		switch {
		case *file != "":
			if *sum, err = token.SumOf(*file); err != nil {
				return none, usagef("--sha256-of: %w", err)
			}
		case *sum == "" && download.IsArchive():
			return none, usagef("%s is an archive, so give its checksum with --sha256 or --sha256-of", download)
		case *sum == "":
			if *sum, err = ownSum(); err != nil {
				return none, usagef("%w; give the download's checksum with --sha256 or --sha256-of", err)
			}
			_, _ = fmt.Fprintf(command.ErrOrStderr(), "note: %s must be a copy of this very program, whose SHA-256 is %s\n", download, *sum)
		}
		if download, err = download.Expecting(*sum); err != nil {
			return none, usagef("--sha256 %.80q: %w", *sum, err)
		}
		return download, nil
	}
}

func ownSum() (string, error) {
	executable, err := os.Executable()
	if err != nil {
		return "", err
	}
	return token.SumOf(executable)
}
