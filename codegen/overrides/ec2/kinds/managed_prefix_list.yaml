kind: ManagedPrefixList
plural: managedprefixlists
description: A named set of CIDR blocks, for rules and routes to use.
id: id
arn: PrefixListArn
tagType: prefix-list

# A create takes only 100 entries, so they are all added afterwards.
create: {call: CreateManagedPrefixList, id: PrefixList.PrefixListId, omit: [Entries]}
read: {call: DescribeManagedPrefixLists, items: "PrefixLists[]", key: PrefixListId, filter: prefix-list-id, filtersByTag: false}
delete: {call: DeleteManagedPrefixList, with: {PrefixListId: $id}}
notFound: [InvalidPrefixListID.NotFound]
oneChangeAtATime: true
states:
  at: State
  ready: [create-complete, modify-complete, modify-failed, restore-complete, restore-failed, delete-failed]
  leaving: [delete-in-progress]
  gone: [delete-complete]
  failed: [create-failed]
  why: StateMessage

lookups:
  entries: {list: {call: GetManagedPrefixListEntries, items: "Entries[]", key: Cidr, member: PrefixListId}}

fields:
  - name: name
    member: PrefixListName
    modify: {call: ModifyManagedPrefixList, with: {PrefixListId: $id, PrefixListName: $value}}
  - name: maxEntries
    modify: {call: ModifyManagedPrefixList, with: {PrefixListId: $id, MaxEntries: $value}}
  - name: entries
    unset: empty
    read: entries[]
    initially: {Version: 1}
    normalize: hooks::prefix_list_entries
    set:
      key: [Cidr]
      changeable: [Description]
      update:
        call: ModifyManagedPrefixList
        with: {PrefixListId: $id, CurrentVersion: $observed.Version, AddEntries: $added, RemoveEntries: $removed}

columns:
  - {name: State, field: state}
  - {name: Version, field: version}
