// Operators with one planted bug each. The first argument names the operator, and FIXED=1 takes its bug out.
package main

import (
	"os"
	"time"
)

const (
	databases = "/apis/example.com/v1/namespaces/default/databases"
	maps      = "/api/v1/namespaces/default/configmaps"
)

var fixed = os.Getenv("FIXED") == "1"
var cachedMaps *Informer

func ownedBy(database Object, meta Meta) Object {
	owner := Fields{"apiVersion": "example.com/v1", "kind": "Database"}
	owner["name"], owner["uid"] = database.Metadata.Name, database.Metadata.UID
	meta.OwnerReferences = []Fields{owner}
	return Object{Metadata: meta}
}

func setFinalizers(database Object, finalizers ...string) {
	meta := Fields{"finalizers": finalizers, "resourceVersion": database.Metadata.ResourceVersion}
	call("PATCH", databases+"/"+database.Metadata.Name, Fields{"metadata": meta}, 404)
}

// halfDone takes its first object as proof that it has made the second.
func halfDone(database Object) {
	name := database.Metadata.Name
	if !fixed && call("GET", maps+"/"+name+"-users", nil, 404) != nil {
		return
	}
	call("POST", maps, ownedBy(database, Meta{Name: name + "-users"}), 409)
	call("POST", maps, ownedBy(database, Meta{Name: name + "-settings"}), 409)
}

// laggingCache counts its objects in a cache, which may not show those that it has just made.
func laggingCache(database Object) {
	found := cachedMaps.all()
	if fixed {
		found = call("GET", maps, nil, 0).Items
	}
	count := 0
	for _, each := range found {
		if each.Metadata.Labels["database"] == database.Metadata.UID {
			count++
		}
	}
	if count < int(database.Spec["size"].(float64)) {
		meta := Meta{GenerateName: database.Metadata.Name + "-", Labels: map[string]string{"database": database.Metadata.UID}}
		call("POST", maps, ownedBy(database, meta), 0)
	}
	call("PATCH", databases+"/"+database.Metadata.Name+"/status", Fields{"status": database.Spec}, 404)
}

// staleDeletion cleans up by name, and so deletes a newer object's data for an older one.
func staleDeletion(database Object) {
	name := database.Metadata.Name
	if fixed {
		present := call("GET", databases+"/"+name, nil, 404)
		if present == nil {
			return
		}
		database = *present
	}
	switch {
	case database.Metadata.DeletionTimestamp != "":
		call("DELETE", maps+"/"+name, nil, 404)
		setFinalizers(database)
	case len(database.Metadata.Finalizers) == 0:
		setFinalizers(database, "example.com/cleanup")
	default:
		call("POST", maps, Object{Metadata: Meta{Name: name}}, 409)
	}
}

// earlyStatus says that the work is done before it does it.
func earlyStatus(database Object) {
	name := database.Metadata.Name
	if database.Status != nil {
		return
	}
	if fixed {
		call("POST", maps, ownedBy(database, Meta{Name: name}), 409)
	}
	call("PATCH", databases+"/"+name+"/status", Fields{"status": Fields{"phase": "Done"}}, 404)
	call("POST", maps, ownedBy(database, Meta{Name: name}), 409)
}

func main() {
	reconcile := map[string]func(Object){
		"half-done":      halfDone,
		"lagging-cache":  laggingCache,
		"stale-deletion": staleDeletion,
		"early-status":   earlyStatus,
	}[os.Args[1]]
	work := make(chan bool, 1)
	wake := func() {
		select {
		case work <- true:
		default:
		}
	}
	cachedMaps = follow(maps, wake)
	cachedDatabases := follow(databases, wake)
	for range work {
		for _, database := range cachedDatabases.all() {
			if !succeeds(func() { reconcile(database) }) {
				time.AfterFunc(time.Second, wake)
			}
		}
	}
}
