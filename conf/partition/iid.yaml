name: iid
sites: 10
