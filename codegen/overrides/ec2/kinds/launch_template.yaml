kind: LaunchTemplate
plural: launchtemplates
description: The settings that instances are launched with, kept as numbered versions.
id: id
tagType: launch-template

create: {call: CreateLaunchTemplate, id: LaunchTemplate.LaunchTemplateId, omit: [Operator]}
read: {call: DescribeLaunchTemplates, items: "LaunchTemplates[]", key: LaunchTemplateId, member: LaunchTemplateIds}
delete: {call: DeleteLaunchTemplate, with: {LaunchTemplateId: $id}}
naturalKey: {name: launch-template-name}
notFound: [InvalidLaunchTemplateId.NotFound, InvalidLaunchTemplateName.NotFoundException]

lookups:
  latest: {one: {call: DescribeLaunchTemplateVersions, with: {LaunchTemplateId: $id, Versions: [$$Latest]}}}

fields:
  - {name: name, member: LaunchTemplateName}
  - name: data
    member: LaunchTemplateData
    description: An edit adds a version. Older versions stay, and the default version does not follow.
    read: latest.LaunchTemplateVersions[0].LaunchTemplateData
    replace: &newVersion
      call: CreateLaunchTemplateVersion
      with:
        LaunchTemplateId: $id
        ClientToken: $token
        LaunchTemplateData: $spec.data
        VersionDescription: $spec.versionDescription
  - name: versionDescription
    read: latest.LaunchTemplateVersions[0].VersionDescription
    replace: *newVersion
  - name: defaultVersion
    type: integer
    read: DefaultVersionNumber
    initially: {DefaultVersionNumber: 1}
    modify: {call: ModifyLaunchTemplate, with: {LaunchTemplateId: $id, DefaultVersion: $value}}

status:
  omit: [LatestVersionNumber]
  add: {latestVersion: LatestVersionNumber}
columns:
  - {name: Template, field: launchTemplateName}
  - {name: Latest, field: latestVersion}
