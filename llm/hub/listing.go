package hub

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
)

const maxListingSize = 32 << 20

// A listing names a commit's files. All names are safe to use in the cache.
type listing struct {
	commit string
	files  []string
}

func (l listing) has(file string) bool { return slices.Contains(l.files, file) }

// list asks which commit a revision stands for, and which files that has.
func (c *client) list(ctx context.Context, revision string, attempts int) (l listing, err error) {
	err = c.askBriefly(ctx, attempts, func(ctx context.Context) error {
		address := fmt.Sprintf("%s/api/models/%s/revision/%s", c.endpoint, c.repo, url.PathEscape(revision))
		resp, err := c.send(ctx, http.MethodGet, address, "")
		if err != nil {
			return err
		}
		defer func() { _ = resp.Body.Close() }()
		if resp.StatusCode != http.StatusOK {
			return c.statusError(resp, revision)
		}
		body, err := io.ReadAll(io.LimitReader(resp.Body, maxListingSize+1))
		if err != nil {
			return transient{fmt.Errorf("the list of files broke off: %w", networkCause(ctx, err))}
		}
		l, err = c.parseListing(body, revision)
		return err
	})
	return l, err
}

func (c *client) parseListing(body []byte, revision string) (listing, error) {
	if len(body) > maxListingSize {
		return listing{}, fmt.Errorf("the list of files is larger than the limit of %d bytes", maxListingSize)
	}
	var model struct {
		Commit   string `json:"sha"`
		Siblings []struct {
			Name string `json:"rfilename"`
		} `json:"siblings"`
	}
	if err := json.Unmarshal(body, &model); err != nil || !commitPattern.MatchString(model.Commit) {
		return listing{}, fmt.Errorf("%s does not answer like a hub when asked for the list of files", c.host())
	}
	if commitPattern.MatchString(revision) && model.Commit != revision {
		return listing{}, fmt.Errorf("%s answered for commit %q when asked for %s", c.host(), model.Commit, revision)
	}
	l := listing{commit: model.Commit}
	for _, file := range model.Siblings {
		if isLocal(file.Name) {
			l.files = append(l.files, file.Name)
		}
	}
	return l, nil
}
